"""Files on the Hugging Face Hub. Its client retries for half a minute, so one quick request comes first."""

from pathlib import Path

from kerasrec.errors import KerasrecError

_SECONDS = 5


class Unreachable(KerasrecError):
    """The Hub did not answer."""


def files(repository: str) -> list[str]:
    import huggingface_hub.errors

    try:
        return [file.rfilename for file in huggingface_hub.model_info(repository, timeout=_SECONDS).siblings or []]
    except Exception as error:  # the client's errors share no base class
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, huggingface_hub.errors.HFValidationError):
            raise KerasrecError(f"The Hugging Face Hub has no model {repository}, or it needs a login.") from error
        raise Unreachable(
            f"There is no network connection to the Hugging Face Hub ({first_line(error)}), and {repository} has not "
            "been downloaded in full."
        ) from error


def cached(repository: str, file: str) -> Path | None:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repository, file, local_files_only=True))
    except OSError, ValueError:
        return None


def download(repository: str, file: str) -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except Exception as error:
        raise KerasrecError(f"Cannot download {file} of {repository}: {first_line(error)}") from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
