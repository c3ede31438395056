"""One file per dataset layout: a folder tree in, records out."""

from data_modules.catalog.layouts import (
    casia_fasd,
    celeba_spoof,
    flip,
    flip_wcs,
    lcc_fasd,
    msu_mfsd,
    oulu_npu,
    replay_attack,
    replay_mobile,
    rose_youtu,
    siw,
    siw_mv2,
)

BENCHMARKS = (
    oulu_npu.LAYOUT,
    casia_fasd.LAYOUT,
    replay_attack.LAYOUT,
    msu_mfsd.LAYOUT,
    celeba_spoof.LAYOUT,
    siw.LAYOUT,
    siw_mv2.LAYOUT,
    replay_mobile.LAYOUT,
    rose_youtu.LAYOUT,
    lcc_fasd.LAYOUT,
    *flip.LAYOUTS,
    *flip_wcs.LAYOUTS,
)
