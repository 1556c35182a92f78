"""The networks that come with cnndsl. `zoo:NAME` stands for the file NAME.cnn in this folder."""

from pathlib import Path

from cnndsl.errors import FileError, did_you_mean

PREFIX = "zoo:"
FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.cnn"))


def name_in(reference: object) -> str | None:
    """The NAME of `zoo:NAME`, or None for the path of a file."""
    text = str(reference)
    is_name = text.startswith(PREFIX) and not text.lower().endswith(".cnn")
    return text.removeprefix(PREFIX) if is_name else None


def path_of(name: str) -> Path:
    if name not in names():
        help = did_you_mean(name, names(), PREFIX) or "`cnndsl zoo` lists them"
        raise FileError(f"the zoo has no network `{name}`", help)
    return FOLDER / f"{name}.cnn"


def name_at(path: Path | None) -> str | None:
    """The NAME of the zoo's own file, by whichever path it is reached."""
    real = path and path.resolve()
    return real.stem if real and real.parent == FOLDER.resolve() else None
