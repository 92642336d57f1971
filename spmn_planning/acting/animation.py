"""One episode of a policy as a GIF."""

from PIL import Image

from spmn_common.files import PathLike, atomic_write
from spmn_envs.batch import Batch, stream_key
from spmn_envs.gym.rendering import RENDER_METADATA, Renderer, named_state
from spmn_envs.problems import Problem, as_problem
from spmn_planning.acting.choices import PolicyChoice, as_policy
from spmn_rollouts.playing import EVALUATION_STREAM, play


def save_gif(policy: PolicyChoice, problem: Problem | str, path: PathLike, seed: int = 0) -> None:
    """Draw the first episode that `evaluate` plays with this seed, with pyRDDLGym's visualisers."""
    problem = as_problem(problem)
    batch = Batch(problem, 1, stream_key(seed, EVALUATION_STREAM))
    renderer = Renderer(problem.text, problem.visualizer, problem.horizon)

    def frame() -> Image.Image:
        return Image.fromarray(renderer.frame(batch.steps, named_state(problem, batch.states()[0])))

    first = frame()
    later = [frame() for _ in play(as_policy(policy, problem), batch)]
    renderer.clear()
    with atomic_write(path) as stream:
        duration = 1000 // RENDER_METADATA["render_fps"]
        first.save(stream, "GIF", save_all=True, append_images=later, duration=duration, loop=0)
