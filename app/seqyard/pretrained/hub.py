"""A pretrained model's files, from huggingface.co or from a folder.

Only JSON, a vocabulary, a chat template and safetensors are ever asked for, so no code is downloaded.
"""

import json
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from seqyard.console import only_errors_from
from seqyard.errors import InputError
from seqyard.spelling import option
from seqyard.startup import require_extra
from seqyard.text.pretrained import TOKENIZER_CONFIG, TOKENIZER_FILE, WORD_PIECES_FILE

_CONFIG, _WEIGHTS, _SHARDS = "config.json", "model.safetensors", "model.safetensors.index.json"
_DECODERS = ("gpt2", "llama", "qwen2", "qwen3")
# What a chat model's turns look like, and which tokens end them
_BESIDE_TOKENIZER = (
    TOKENIZER_CONFIG,
    "special_tokens_map.json",
    "generation_config.json",
    "chat_template.jinja",
)


class MissingFile(InputError):
    """The model exists, but lacks a file."""


class Unreachable(InputError):
    """A file is not in the cache, and the hub cannot be asked for it."""


class ModelFiles:
    """Attributes:
    name: a model's name on the hub, or a folder.
    revision: the hub's commit that every file comes from, or None for a folder.
    """

    def __init__(self, name: str, revision: str | None = None) -> None:
        require_extra("pretrained", "a pretrained model", "huggingface_hub", "safetensors", "tokenizers")
        self.name, self.revision = name, revision
        folder = Path(name).expanduser()
        self._folder = folder if folder.is_dir() else None
        if self._folder and revision:
            raise self.error("it is a folder, which has no revisions. Remove pretrained_revision.")
        if not self._folder:
            if name.startswith((".", "/", "~")) or folder.exists():
                raise self.error("there is no such folder. Give the one that holds config.json.")
            self.revision = self._download(_CONFIG).parent.name

    def config(self) -> dict[str, Any]:
        return self._json(_CONFIG)

    def tokenizer(self) -> Path:
        """Its `tokenizer.json`, or else a plain BERT's `vocab.txt`, with any config beside it."""
        convert = "Save it again with transformers' AutoTokenizer, which writes one."
        if not (path := self._first_of(TOKENIZER_FILE, WORD_PIECES_FILE)):
            raise self.error(f"it has no {TOKENIZER_FILE}. {convert}")
        for name in _BESIDE_TOKENIZER if self.config().get("model_type") in _DECODERS else ():
            with suppress(Unreachable):  # A cache that an earlier release filled has none of them.
                self._first_of(name)
        if path.name == WORD_PIECES_FILE:
            config = self.config() | (
                self._json(TOKENIZER_CONFIG) if self._first_of(TOKENIZER_CONFIG) else {}
            )
            own_class = config.get("tokenizer_class") or "BertTokenizer"
            is_plain = own_class.removesuffix("Fast") in ("BertTokenizer", "DistilBertTokenizer")
            added = config.get("added_tokens_decoder", {}).values()
            if not is_plain or not all(token.get("special") for token in added):
                cause = "it has added tokens" if is_plain else f"its tokenizer is a {own_class}"
                raise self.error(f"it has no {TOKENIZER_FILE}, and needs one, as {cause}. {convert}")
        return path

    def weights(self, quiet: bool = False) -> list[Path]:
        """The safetensors files. Unless it is `quiet`, a download shows its progress."""
        if not (path := self._first_of(_WEIGHTS, _SHARDS, quiet=quiet)):
            raise self.error(f"it has no {_WEIGHTS}. Other formats can run code, so they are not read.")
        if path.name == _WEIGHTS:
            return [path]
        shards = sorted(set(map(str, self._json(_SHARDS).get("weight_map", {}).values())))
        if not shards or any(Path(name).name != name or not name.endswith(".safetensors") for name in shards):
            raise self.error(f"its {_SHARDS} should list safetensors files that stand beside it.")
        return [self._path(name, quiet) for name in shards]

    def error(self, cause: str, kind: type[InputError] = InputError) -> InputError:
        return kind(f"{option('pretrained', self.name)}: {cause}")

    def _json(self, name: str) -> dict[str, Any]:
        path = self._path(name)
        try:
            return {**json.loads(path.read_bytes())}
        except (OSError, TypeError, ValueError) as error:
            raise self.error(f"its {name} cannot be read: {error}.") from None

    def _first_of(self, *names: str, quiet: bool = True) -> Path | None:
        """The first that the model has. With no network, the first that is in the cache."""
        unreached: list[Unreachable] = []
        for name in names:
            try:
                return self._path(name, quiet)
            except MissingFile:
                continue
            except Unreachable as error:
                unreached.append(error)
        if unreached:
            raise unreached[0]
        return None

    def _path(self, name: str, quiet: bool = True) -> Path:
        if not self._folder:
            return self._download(name, quiet)
        if not (self._folder / name).is_file():
            raise self.error(f"it has no {name}.", MissingFile)
        return self._folder / name

    def _download(self, name: str, quiet: bool = True) -> Path:
        from huggingface_hub import errors, hf_hub_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        unknown = "the hub has no such model, and there is no such folder. For a private one, set HF_TOKEN."
        try:
            # The client would log each of its retries.
            with only_errors_from("huggingface_hub"), disable_progress_bars() if quiet else nullcontext():
                return Path(hf_hub_download(self.name, name, revision=self.revision))
        except errors.GatedRepoError:
            cause = "the model is gated. Accept its terms on its page at huggingface.co, and set HF_TOKEN."
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            cause = unknown
        except errors.RevisionNotFoundError:
            cause = f"it has no revision {self.revision!r}."
        except errors.RemoteEntryNotFoundError:
            raise self.error(f"it has no {name}.", MissingFile) from None
        except errors.LocalEntryNotFoundError as error:
            if self._is_known_missing(name):
                raise self.error(f"it has no {name}.", MissingFile) from None
            status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
            unreached = (
                f"the hub cannot be reached, and {name} is not in its cache. Connect, or give a folder."
            )
            cause = f"the hub answers HTTP {status} for {name}." if status else unreached
            cause = unknown if status in (403, 404) and name == _CONFIG else cause
            raise self.error(cause, Unreachable) from None
        except Exception as error:  # The disk's, the connection's and the client's own have no common class.
            cause = f"cannot download {name}: {str(error).strip().splitlines()[0]}"
        raise self.error(cause)

    def _is_known_missing(self, name: str) -> bool:
        """The cache also remembers which files the hub has said that a revision lacks."""
        from huggingface_hub import try_to_load_from_cache

        return not isinstance(try_to_load_from_cache(self.name, name, revision=self.revision), str | None)
