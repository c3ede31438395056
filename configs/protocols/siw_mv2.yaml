# SiW-Mv2's protocol II: train on thirteen attack types, and test on the fourteenth.
# The folds are written out, so that a copy that lacks a type gives no mean of the others.
recipes: [recommended]
seeds: [0]
cells:
  - {name: cosmetic, sources: [siw_mv2@unseen_cosmetic], target: siw_mv2@unseen_cosmetic, group: siw_mv2}
  - {name: impersonation, sources: [siw_mv2@unseen_impersonation], target: siw_mv2@unseen_impersonation, group: siw_mv2}
  - {name: obfuscation, sources: [siw_mv2@unseen_obfuscation], target: siw_mv2@unseen_obfuscation, group: siw_mv2}
  - {name: half_mask, sources: [siw_mv2@unseen_half_mask], target: siw_mv2@unseen_half_mask, group: siw_mv2}
  - {name: mannequin, sources: [siw_mv2@unseen_mannequin], target: siw_mv2@unseen_mannequin, group: siw_mv2}
  - {name: paper_mask, sources: [siw_mv2@unseen_paper_mask], target: siw_mv2@unseen_paper_mask, group: siw_mv2}
  - {name: silicone_mask, sources: [siw_mv2@unseen_silicone_mask], target: siw_mv2@unseen_silicone_mask, group: siw_mv2}
  - {name: transparent_mask, sources: [siw_mv2@unseen_transparent_mask], target: siw_mv2@unseen_transparent_mask, group: siw_mv2}
  - {name: partial_eye, sources: [siw_mv2@unseen_partial_eye], target: siw_mv2@unseen_partial_eye, group: siw_mv2}
  - {name: funny_eye, sources: [siw_mv2@unseen_funny_eye], target: siw_mv2@unseen_funny_eye, group: siw_mv2}
  - {name: partial_mouth, sources: [siw_mv2@unseen_partial_mouth], target: siw_mv2@unseen_partial_mouth, group: siw_mv2}
  - {name: paper_glasses, sources: [siw_mv2@unseen_paper_glasses], target: siw_mv2@unseen_paper_glasses, group: siw_mv2}
  - {name: print, sources: [siw_mv2@unseen_print], target: siw_mv2@unseen_print, group: siw_mv2}
  - {name: replay, sources: [siw_mv2@unseen_replay], target: siw_mv2@unseen_replay, group: siw_mv2}
