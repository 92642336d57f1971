"""A drawing of how an exploration went."""

from matplotlib.figure import Figure

from spmn_planning.recurrent.model import RecurrentNetwork


def learning_curve(model: RecurrentNetwork) -> Figure:
    """Each round's mean return, and the interval for the policy that came of them."""
    rounds = model.exploration.rounds
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    axes = figure.subplots()
    returns = [each.mean_return for each in rounds]
    axes.plot(
        [each.episodes for each in rounds], returns, "o-", markersize=3, label="while exploring"
    )
    if (found := model.assessment) and found.value is not None:
        assert found.low is not None and found.high is not None
        errors = [[found.value - found.low], [found.high - found.value]]
        label = "the last policy, assessed (95%)"
        axes.errorbar(rounds[-1].episodes, found.value, errors, fmt="D", capsize=3, label=label)
    axes.set(xlabel="Episodes", ylabel="Mean return", xlim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
