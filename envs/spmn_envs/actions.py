"""The rules for a batch of actions."""

import numpy as np

from spmn_common.arrays import Bools, Ints
from spmn_common.errors import InputError


def check_actions(actions: Ints, episodes: int, action_count: int) -> None:
    if actions.shape != (episodes,) or actions.dtype.kind not in "iub":
        raise InputError(f"One integer action is needed for each of {episodes} episodes.")
    if episodes == 1:
        is_known = 0 <= actions.item() < action_count
    else:
        # Seen as unsigned, a negative action is larger than any that its type can hold.
        limit = min(action_count, 2 ** (8 * actions.itemsize - (actions.dtype.kind == "i")))
        is_known = actions.view(f"u{actions.itemsize}").max(initial=0) < limit
    if not is_known:
        raise InputError(f"Actions must be from 0 to {action_count - 1}.")


def made_legal(actions: Ints, legal: Bools | None) -> Ints:
    """Each illegal action becomes the first legal one."""
    if legal is None:
        return actions
    check_actions(actions, *legal.shape)
    if len(actions) == 1 and legal.item(int(actions.item(0))):
        return actions
    is_legal = legal[np.arange(len(actions)), actions.astype(np.intp)]
    return actions if is_legal.all() else np.where(is_legal, actions, legal.argmax(axis=1))
