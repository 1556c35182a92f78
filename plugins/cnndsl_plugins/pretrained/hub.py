"""Fetching a model's files from the Hugging Face Hub, through its client and its cache."""

import re
from pathlib import Path

from cnndsl.errors import WeightsError, import_extra

PREFIX = "hf:"
_WORD = r"\w[\w.-]*"


class HubUnavailable(WeightsError):
    """The Hub could not be reached, or would not give the model."""


def fetch(given: str, filename: str) -> Path | None:
    """A file of `hf:OWNER/NAME` or `hf:OWNER/NAME@REVISION`, or None if it has no such file."""
    match = re.fullmatch(f"{PREFIX}({_WORD}/{_WORD})(?:@({_WORD}(?:/{_WORD})*))?", given, re.ASCII)
    if not match:
        raise WeightsError(
            f"`{given}` is not the name of a model on the Hugging Face Hub",
            "write it as hf:OWNER/NAME, as in hf:timm/resnet18.a1_in1k",
        )
    repository, revision = match.groups()
    client = import_extra("huggingface_hub", "hub")
    from huggingface_hub import errors

    try:
        # A cached file is used without asking the Hub, so later runs are quick and repeatable.
        cached = client.try_to_load_from_cache(repository, filename, revision=revision)
        if cached is not None:  # a path, or a marker for a file that is known to be absent
            return Path(cached) if isinstance(cached, str) else None
        return Path(client.hf_hub_download(repository, filename, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise HubUnavailable(
            f"the Hugging Face Hub has no {given}, or it is private or gated",
            "check the name; for a private or gated model, run `hf auth login`",
        ) from error
    except Exception as error:  # its HTTP library's errors share no base with its own
        cause = error.__cause__ or error
        raise HubUnavailable(
            f"cannot download {given}: {' '.join(str(cause).split()) or type(cause).__name__}",
            "check the name and the connection, or give a folder that holds a copy of the model",
        ) from error
