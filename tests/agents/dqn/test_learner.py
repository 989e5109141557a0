"""The Q-learner against torch as a reference, and its replay buffer."""

import copy
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ruleshield.agents.dqn import replay_buffer
from ruleshield.agents.dqn.kernels.loss import compute_teacher_policy
from ruleshield.agents.dqn.learner import QLearner
from ruleshield.agents.dqn.q_function import NumbaQFunction, build_mlp, build_q_function
from ruleshield.agents.dqn.settings import LearnerSettings
from ruleshield.agents.dqn.torch_q_function import TorchQFunction
from ruleshield.errors import RuleshieldError

pytestmark = pytest.mark.slow

SAMPLE_OBSERVATION = np.zeros(6, dtype=np.float32)


class UnrecognisedSequential(nn.Sequential):
    """A subclass, which ``build_q_function`` does not compile."""


def build_torch_mlp(input_size, hidden_sizes, output_size, seed):
    torch.manual_seed(seed)
    layers = [nn.Linear(*sizes) for sizes in pairwise((input_size, *hidden_sizes, output_size))]
    return nn.Sequential(*[module for layer in layers for module in (layer, nn.ReLU())][:-1])


def make_filled_learner(network, sample=SAMPLE_OBSERVATION, steps=100, **overrides):
    learner = QLearner(network, sample, LearnerSettings(batch=16, capacity=64, **overrides), seed=0)
    rng = np.random.default_rng(0)
    learner.replay_buffer.add_observation(sample, 0)
    for _ in range(steps):
        learner.replay_buffer.add_action(
            rng.integers(3), 2 * rng.normal(), terminated=rng.random() < 0.2
        )
        learner.replay_buffer.add_observation(rng.normal(size=sample.shape), rng.integers(8))
    return learner


def flatten_weights(network):
    return torch.cat([p.detach().flatten() for p in network.parameters()]).cpu().numpy()


def compute_reference_loss(network, target, learner):
    """The RDQ loss, computed with torch, on the batch that ``learner`` last sampled."""
    settings, buffer = learner.settings, learner.replay_buffer
    start, end = np.split(learner._batch.slots, 2)
    features = torch.tensor(buffer.features)
    forbidden = torch.tensor(buffer.forbidden_masks[:, None] >> np.arange(3) & 1).bool()
    is_partly_masked = forbidden.any(1) & ~forbidden.all(1)
    q_values, rows = network(features[start]), torch.arange(len(start))
    with torch.no_grad():
        selection_values = (network if settings.double else target)(features[end])
        if settings.masked_targets:
            selection_values[forbidden[end] & is_partly_masked[end, None]] = -torch.inf
        next_values = target(features[end])[rows, selection_values.argmax(1)]
        is_nonterminal = torch.tensor(buffer.step_types[start] != replay_buffer.TERMINAL_STEP)
        td_targets = (
            torch.tensor(buffer.rewards[start]) + settings.gamma * is_nonterminal * next_values
        )
        policy = (target(features[start]) / settings.temperature).softmax(1)
        safe = ~forbidden[start]
        forbidden_probability = (policy * ~safe).sum(1, keepdim=True)
        teacher = safe * (policy + forbidden_probability / safe.sum(1, keepdim=True).clamp(min=1))
    log_student = (q_values / settings.temperature).log_softmax(1)
    kl = nn.functional.kl_div(log_student, teacher, reduction="none").sum(1)
    taken_values = q_values[rows, buffer.actions[start].tolist()]
    td_loss = nn.functional.smooth_l1_loss(taken_values, td_targets)
    return td_loss + settings.distillation * (kl * is_partly_masked[start]).mean()


@pytest.mark.parametrize("module_class", [nn.Sequential, UnrecognisedSequential])
@pytest.mark.parametrize("hidden", [(), (8, 85, 7)])
@pytest.mark.parametrize("use_double_and_masks", [True, False])
def test_train_step_matches_torch_autograd_and_adam(module_class, hidden, use_double_and_masks):
    network = module_class(*build_torch_mlp(6, hidden, 3, seed=0))
    reference, target = copy.deepcopy(network), copy.deepcopy(network)
    initial_weights, adam = flatten_weights(network), torch.optim.Adam(reference.parameters(), 1e-3)
    learner = make_filled_learner(
        network,
        double=use_double_and_masks,
        masked_targets=use_double_and_masks,
        distillation=0.05,
        target_every=7,
    )
    for update in range(1, 21):
        learner.train_step(has_rules=True)
        adam.zero_grad()
        compute_reference_loss(reference, target, learner).backward()
        adam.step()
        target = copy.deepcopy(reference) if update % 7 == 0 else target
    assert abs(flatten_weights(network) - initial_weights).max() > 0.01
    np.testing.assert_allclose(flatten_weights(network), flatten_weights(reference), atol=2e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_training_and_resume_match_cpu():
    on_cpu, first, second = (
        make_filled_learner(build_torch_mlp(6, (8,), 3, 0).to(device))
        for device in ("cpu", "cuda", "cuda")
    )
    for step in range(20):
        if step == 10:
            second.load_state_dict(first.state_dict())
        on_cpu.train_step(has_rules=True)
        (first if step < 10 else second).train_step(has_rules=True)
    np.testing.assert_allclose(
        flatten_weights(second.network), flatten_weights(on_cpu.network), atol=1e-4
    )


def flatten_parameters(perceptron):
    return np.concatenate([array.ravel() for layer in perceptron.layers for array in layer])


@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="needs fused multiply-add"
)
@pytest.mark.parametrize("seed", [0, 1, 10**9])
@pytest.mark.parametrize("hidden_sizes", [(), (128, 128), (8, 85, 7)])
def test_mlp_initialization_equals_torch_bit_for_bit(hidden_sizes, seed):
    expected = flatten_weights(build_torch_mlp(61, hidden_sizes, 5, seed))
    np.testing.assert_array_equal(
        flatten_parameters(build_mlp(61, hidden_sizes, 5, seed)), expected
    )


def test_mlp_training_matches_torch_module():
    perceptron, module = build_mlp(6, (8,), 3, seed=0), build_torch_mlp(6, (8,), 3, seed=0)
    initial_parameters = flatten_parameters(perceptron)
    for learner in (make_filled_learner(perceptron), make_filled_learner(module)):
        for _ in range(10):
            learner.train_step(has_rules=True)
    assert abs(flatten_parameters(perceptron) - initial_parameters).max() > 1e-3
    np.testing.assert_allclose(flatten_parameters(perceptron), flatten_weights(module), atol=1e-6)


def test_build_q_function_compiles_only_mlps():
    assert isinstance(build_q_function(build_mlp(2, (3,), 2, 0), 1e-3, 4), NumbaQFunction)
    assert isinstance(build_q_function(build_torch_mlp(2, (3,), 2, 0), 1e-3, 4), NumbaQFunction)
    tanh_network = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2))
    assert isinstance(build_q_function(tanh_network, 1e-3, 4), TorchQFunction)


def test_convolutional_learner_resumes_exactly():
    def make_learner():
        torch.manual_seed(0)
        network = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3))
        return make_filled_learner(network, np.zeros((1, 4, 4), dtype=np.float32))

    continuous, resumed = make_learner(), make_learner()
    for step in range(10):
        if step == 5:
            resumed.load_state_dict(continuous.state_dict())
        continuous.train_step(has_rules=True)
        if step >= 5:
            resumed.train_step(has_rules=True)
    assert (flatten_weights(continuous.network) != flatten_weights(make_learner().network)).any()
    assert (flatten_weights(continuous.network) == flatten_weights(resumed.network)).all()


@given(st.lists(st.floats(-100, 100), min_size=4, max_size=4), st.integers(0, 14))
def test_teacher_policy_is_normalised_over_allowed_actions(values, forbidden_mask):
    policy = np.empty(4)
    compute_teacher_policy(np.array(values, dtype=np.float32), forbidden_mask, 0.05, policy)
    assert policy.sum() == pytest.approx(1)
    assert not any(policy[action] for action in range(4) if forbidden_mask >> action & 1)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12))
def test_sample_batch_never_spans_episodes_or_wraparound(lengths):
    buffer = replay_buffer.ReplayBuffer(np.zeros(2, dtype=np.float32), capacity=16, seed=0)
    for episode, length in enumerate(lengths):
        buffer.add_observation([episode, 0], 0)
        for step in range(length):
            buffer.add_action(0, step, terminated=False)
            buffer.add_observation([episode, step + 1], 0)
    slots, features, *_ = batch = replay_buffer.TransitionBatch.allocate(buffer.features[0], 100)
    buffer.sample_batch(batch, 1, 0.9)
    assert (features[100:] - features[:100] == [0, 1]).all()
    assert (buffer.rewards[slots[:100]] == features[:100, 1]).all()
    assert buffer.transition_count == np.count_nonzero(buffer.step_types)


@given(st.lists(st.tuples(st.integers(1, 7), st.booleans()), min_size=1, max_size=6))
def test_sample_batch_restores_stacks_and_n_step_returns(episodes):
    def make_stack(episode, step):
        return np.array([[episode, max(step - age, 0)] for age in (2, 1, 0)], dtype=np.uint8)

    buffer = replay_buffer.ReplayBuffer(make_stack(0, 0), capacity=64, seed=0, frame_count=3)
    for episode, (length, terminates) in enumerate(episodes):
        buffer.add_observation(make_stack(episode, 0), 0)
        for step in range(length):
            buffer.add_action(0, step + 1, terminated=terminates and step == length - 1)
            buffer.add_observation(make_stack(episode, step + 1), 0)
    batch = replay_buffer.TransitionBatch.allocate(make_stack(0, 0), 30)
    buffer.sample_batch(batch, max_steps=3, gamma=0.5)
    assert buffer.features.shape == (64, 2)
    for start, end, n_step_return, discount in zip(
        *np.split(batch.features, 2), *batch[2:], strict=True
    ):
        episode, step = start[-1].tolist()
        length, terminates = episodes[episode]
        step_count = min(3, length - step)
        assert (start == make_stack(episode, step)).all()
        assert (end == make_stack(episode, step + step_count)).all()
        assert n_step_return == sum(0.5**i * (step + i + 1) for i in range(step_count))
        assert discount == (0 if terminates and step + step_count == length else 0.5**step_count)


def test_replay_buffer_size_is_minimal_and_bounded(monkeypatch):
    frame = np.zeros((84, 84), dtype=np.uint8)
    monkeypatch.setattr(replay_buffer, "get_memory_limit", lambda: 10**9)
    assert replay_buffer.ReplayBuffer(frame, 1000, 0).nbytes < 1000 * frame.nbytes * 1.01
    with pytest.raises(RuleshieldError, match=r"7\.1 GB.*learner\.capacity"):
        replay_buffer.ReplayBuffer(frame, 1_000_000, 0)
