"""Resolve conda-forge packages, and install them into a new environment or print their pins."""

import argparse
import asyncio
from pathlib import Path

from rattler import Gateway, MatchSpec, RepoDataRecord, VirtualPackage, install, solve


def read_specs(path: Path) -> list[str]:
    """Return the match specs in the file ``path``, one a line, without comment lines."""
    return [line for line in path.read_text().splitlines() if line and not line.startswith("#")]


async def resolve_specs(specs: list[str], cache_directory: Path) -> list[RepoDataRecord]:
    """Return the packages that satisfy the match specs ``specs`` on this machine."""
    return await solve(
        ["conda-forge"],
        [MatchSpec(spec) for spec in specs],
        gateway=Gateway(cache_dir=cache_directory / "repodata"),
        virtual_packages=VirtualPackage.detect(),
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="*", metavar="SPEC", help="such as python=3.15")
    parser.add_argument("--file", type=Path, help="a file with one more SPEC on each line")
    parser.add_argument("--cache", type=Path, required=True, help="the download cache directory")
    parser.add_argument("--prefix", type=Path, help="where to install; omit it to print pins")
    arguments = parser.parse_args()

    specs = arguments.specs + (read_specs(arguments.file) if arguments.file else [])
    records = await resolve_specs(specs, arguments.cache)
    if arguments.prefix:
        package_cache = arguments.cache / "packages"
        await install(records, arguments.prefix, cache_dir=package_cache, show_progress=False)
    else:
        pins = [f"{record.name.normalized}={record.version}={record.build}" for record in records]
        print("\n".join(sorted(pins)))


if __name__ == "__main__":
    asyncio.run(main())
