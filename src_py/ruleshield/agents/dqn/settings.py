"""Settings of the Q-learner."""

from dataclasses import dataclass

from ruleshield.config import declare_setting


@dataclass(frozen=True)
class LearnerSettings:
    """Hyperparameters of ``QLearner``."""

    hidden: tuple[int, ...] = declare_setting(
        (64, 64), "Widths of the hidden layers.", low=1, high=4096
    )
    gamma: float = declare_setting(0.99, "Discount factor.", low=0, high=1)
    learning_rate: float = declare_setting(1e-3, "Adam's learning rate.", low=0, high=1)
    batch: int = declare_setting(64, "Transitions per gradient step.", low=1, high=65536)
    capacity: int = declare_setting(20_000, "Size of the replay buffer, in observations.", low=8)
    warm_up: int = declare_setting(200, "Environment steps before the first gradient step.", low=1)
    update_every: int = declare_setting(1, "Environment steps per gradient step.", low=1)
    target_every: int = declare_setting(100, "Gradient steps per target network sync.", low=1)
    double: bool = declare_setting(
        True, "The online network selects the target's action (double DQN)."
    )
    masked_targets: bool = declare_setting(True, "Targets maximise over allowed actions only.")
    distillation: float = declare_setting(0.01, "λ, the weight of KL(teacher, student).", low=0)
    temperature: float = declare_setting(
        0.05, "Softmax temperature of the teacher and student policies.", low=1e-6
    )
    lookahead: int = declare_setting(1, "The n of the n-step return in a target.", low=1, high=99)
    frames: int = declare_setting(
        1, "Frames per observation. The replay buffer stores each frame once.", low=1, high=16
    )
