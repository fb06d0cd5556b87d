"""Many micrographs, dealt to the hosts and read ahead of the search."""

from collections.abc import Callable, Iterable, Sequence

import jax
import numpy as np

from jaxem.display import Progress, progress_between, show_progress
from jaxem.imaging import Micrograph
from jaxem.match.driver import FALSE_POSITIVES, search_micrograph
from jaxem.match.filtering import clean_micrograph
from jaxem.match.results import Candidates, Matches, ScoreMaps
from jaxem.match.search import Search
from jaxem.match.threshold import NoisePeaks
from jaxem.parallel import NO_CHECKPOINT, Checkpoint, arrays_from_host, from_first_host, read_ahead


def _first_hosts_search(search: Search) -> Search:
    """Ranks and steps are cut at thresholds, and another host's rounding could move them."""
    names = "survey", "survey_basis", "grid", "basis", "spacing_px"
    chosen = from_first_host({name: getattr(search, name) for name in names})
    chosen = jax.tree.map(lambda leaf: leaf if leaf.ndim else leaf.item(), chosen)
    bases = jax.device_put({name: chosen[name] for name in ("survey_basis", "basis")})
    return search._replace(**chosen | bases)


def _to_first_host(own: Matches | None, host: int, maps: bool) -> Matches | None:
    """The matches of a host, on the first. Maps travel one by one, as each is copied on its way."""
    receiving = jax.process_index() == 0
    sent = [*jax.tree.leaves(own.candidates), np.array([own.threshold, *own.noise])] if own else []
    if not (arrays := arrays_from_host(sent, host)):
        return None
    fields: list[np.ndarray] = []
    for number in range(len(ScoreMaps._fields) if maps else 0):
        field = arrays_from_host([own.maps[number]] if own and own.maps else [], host)
        fields += field if receiving else []
    if not receiving:
        return None
    threshold, *noise = arrays.pop().tolist()
    return Matches(
        Candidates(*arrays), ScoreMaps(*fields) if maps else None, threshold, NoisePeaks(*noise)
    )


def deal(items: Sequence) -> list[Sequence]:
    """The rounds in which hosts take one item each. A round waits for its slowest."""
    hosts = jax.process_count()
    return [items[start : start + hosts] for start in range(0, len(items), hosts)]


def search_micrographs(
    search: Search,
    load: Callable[[int], Micrograph],
    indices: Iterable[int],
    keep: Callable[[int, Matches], None],
    *,
    false_positives: float = FALSE_POSITIVES,
    maps: bool = True,
    progress: Progress | None = None,
    checkpoint: Checkpoint = NO_CHECKPOINT,
) -> None:
    """`search_micrograph` for each `load(index)` that is not blank. Every host must call this.

    A host loads only its own share. The first alone calls `keep(index, matches)`, in order, so that
    maps need not gather in memory. To resume, leave out the indices that were kept.
    """
    host, hosts = jax.process_index(), jax.process_count()
    search = _first_hosts_search(search) if hosts > 1 else search
    rounds = deal(list(indices))
    own_indices = [dealt[host] for dealt in rounds if host < len(dealt)]
    micrographs = read_ahead(lambda index: clean_micrograph(load(index)), own_indices)

    def search_round(dealt: Sequence[int], progress: Progress) -> None:
        own = None
        if micrograph := next(micrographs, None):
            own = search_micrograph(
                search,
                micrograph,
                false_positives=false_positives,
                maps=maps,
                progress=progress,
                checkpoint=checkpoint,
            )
        if own and not host:
            keep(dealt[0], own)
            own = None
        for sender, index in enumerate(dealt[1:], 1):
            if matches := _to_first_host(own, sender, maps):
                keep(index, matches)
                del matches  # Or its maps would stay while the next arrive.

    with show_progress(progress) as shown:
        for done, dealt in enumerate(rounds):
            span = done / len(rounds), (done + 1) / len(rounds)
            search_round(dealt, progress_between(shown, *span))
