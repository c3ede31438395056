from data_modules.cache.folder import cache_folder, cached_files, clear
from lightning_fas.cli import command_parser


def main(args: list[str]) -> None:
    parser = command_parser("cache")
    parser.epilog = "$FAS_CACHE moves it. Downloaded models are not part of it."
    parser.add_argument("--clear", action="store_true", help="delete it; runs make it again")
    options = parser.parse_args(args)
    folder = cache_folder()
    sizes = [file.lstat().st_size for file in cached_files(folder)]
    if options.clear:
        clear(folder)
    state = "Deleted from" if options.clear else "Cached in"
    print(f"{state} {folder}: {len(sizes):,} files, {sum(sizes) / 1e6:,.1f} MB")
