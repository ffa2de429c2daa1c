"""Options are small frozen dataclasses, from which the commands make their flags."""

import math
from dataclasses import field, fields
from typing import Any

from kerasrec.errors import KerasrecError

PAPERS = {
    "lstur_ini": ("An et al., ACL 2019", "A GRU over the history, started from a vector per reader"),
    "lstur_con": ("An et al., ACL 2019", "That GRU beside the vector per reader"),
    "cne_sue": ("Mao et al., Findings of EMNLP 2021", "Title and abstract read together; a GCN over the history"),
    "nrms": ("Wu et al., EMNLP 2019", "Self-attention over words and over clicks"),
    "naml": ("Wu et al., IJCAI 2019", "Attention over title, abstract and categories"),
    "npa": ("Wu et al., KDD 2019", "The reader's id as the query over words and clicks"),
    "tanr": ("Wu et al., ACL 2019", "An auxiliary loss on the category"),
    "dkn": ("Wang et al., WWW 2018", "Entities aligned with words"),
    "fastformer": ("Wu et al., 2021", "Self-attention in linear time"),
    "mins": ("Wang et al., ICASSP 2022", "Several GRU channels"),
    "miner": ("Li et al., Findings of ACL 2022", "Many interests, mixed for each candidate"),
    "caum": ("Qi et al., SIGIR 2022", "A user vector for each candidate"),
    "pp_rec": ("Qi et al., ACL 2021", "Interest beside click rate and recency"),
    "live_ranker": ("", "Live signals over small text encoders"),
}
"""The zoo's models, each with its paper and its idea. Each name is an `Architecture` in `kerasrec.zoo`."""
MODELS = tuple(PAPERS)
SHORTLIST = 256
"""How many articles a list is chosen from."""
QUESTIONS = 1000
"""How many clicks a report replays."""
QUESTIONS_HELP = "How many clicks the report replays, to see whether `recommend` would have listed them. 0 is none."


def option(default: Any, description: str, least: float | None = None, most: float = math.inf) -> Any:
    """A field that is also a flag, with its allowed range if it is a number."""
    return field(default=default, metadata={"help": description, "range": None if least is None else (least, most)})


class Checked:
    """Refuses a dataclass whose numbers lie outside their ranges."""

    def __post_init__(self) -> None:
        for setting in fields(self):  # type: ignore[arg-type]
            value, bounds = getattr(self, setting.name), setting.metadata.get("range")
            if bounds and value is not None and not bounds[0] <= value <= bounds[1]:
                allowed = f"at least {bounds[0]}" if bounds[1] == math.inf else f"between {bounds[0]} and {bounds[1]}"
                raise KerasrecError(f"{setting.name} must be {allowed}, but is {value}.")
