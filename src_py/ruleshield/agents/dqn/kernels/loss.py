"""The gradient of RDQ's loss (section 8) with respect to the Q-values.

B is the batch size and A the number of actions. ``slots`` has the B start slots of a
``TransitionBatch`` and then its B end slots. A mask has one bit for each forbidden action.
"""

import numpy as np
from numba import njit


@njit(cache=True)
def compute_td_gradient(
    q_values: np.ndarray,
    selection_values: np.ndarray,
    target_values: np.ndarray,
    slots: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
    actions: np.ndarray,
    forbidden_masks: np.ndarray,
    use_masks: bool,
    q_gradient: np.ndarray,
) -> None:
    """Compute the gradient of the mean smooth L1 temporal-difference error (eq. 5).

    Args:
        q_values: The online network's values. The first B rows are the start states'.
        selection_values: Select the next action. The last B rows are the end states'.
        target_values: Evaluate the next action. The last B rows are the end states'.
        slots: Shape (2B,).
        returns: Shape (B,).
        discounts: Shape (B,).
        actions: The replay buffer's action for each slot.
        forbidden_masks: The replay buffer's mask for each slot.
        use_masks: Select the next action among the allowed ones, unless all are forbidden.
        q_gradient: The output, shape (B, A).
    """
    batch_size, action_count = q_gradient.shape
    all_actions_mask = (1 << action_count) - 1
    q_gradient[:] = 0
    for row in range(batch_size):
        td_target = returns[row]
        if discounts[row]:
            mask = forbidden_masks[slots[batch_size + row]] if use_masks else 0
            if mask == all_actions_mask:
                mask = 0
            end_row = row - batch_size  # counts from the end
            values = selection_values[end_row]
            best_action = -1
            for action in range(action_count):
                is_allowed = not mask >> action & 1
                if is_allowed and (best_action < 0 or values[action] > values[best_action]):
                    best_action = action
            td_target += discounts[row] * target_values[end_row, best_action]
        taken_action = min(actions[slots[row]], action_count - 1)
        td_error = q_values[row, taken_action] - td_target
        q_gradient[row, taken_action] = min(max(td_error, -1.0), 1.0) / batch_size


@njit(cache=True, inline="always")
def compute_teacher_policy(
    q_values: np.ndarray, forbidden_mask: int, temperature: float, policy: np.ndarray
) -> None:
    """Compute a softmax, and share the forbidden actions' probability among the others (eq. 6).

    The paper divides that probability by the number of forbidden actions. Only division by the
    number of allowed ones makes the policy sum to 1.

    Args:
        q_values: Shape (A,).
        forbidden_mask: Must allow at least one action. 0 gives the plain softmax.
        temperature: The softmax temperature.
        policy: The output, shape (A,).
    """
    max_value = -np.inf
    for action in range(len(q_values)):
        max_value = max(max_value, q_values[action])

    total_weight = 0.0
    forbidden_weight = 0.0
    allowed_count = 0
    for action in range(len(q_values)):
        policy[action] = np.exp(np.float32((q_values[action] - max_value) / temperature))
        total_weight += policy[action]
        if forbidden_mask >> action & 1:
            forbidden_weight += policy[action]
        else:
            allowed_count += 1

    for action in range(len(q_values)):
        if forbidden_mask >> action & 1:
            policy[action] = 0
        else:
            policy[action] = (policy[action] + forbidden_weight / allowed_count) / total_weight


@njit(cache=True, fastmath={"arcp"}, error_model="numpy")
def add_distillation_gradient(
    q_values: np.ndarray,
    target_values: np.ndarray,
    slots: np.ndarray,
    forbidden_masks: np.ndarray,
    weight: float,
    temperature: float,
    q_gradient: np.ndarray,
) -> None:
    """Add the gradient of ``weight`` times the mean KL(teacher, student).

    Eq. 4 has KL(student, teacher), which is infinite wherever the teacher is 0. States in which
    the rules forbid no action, or every action, are skipped.

    Args:
        q_values: The student's values. The first B rows are the start states'.
        target_values: The teacher's values for ``slots``. Leading skipped rows may be omitted.
        slots: Shape (2B,).
        forbidden_masks: The replay buffer's mask for each slot.
        weight: The paper's λ.
        temperature: The softmax temperature of both policies.
        q_gradient: Updated in place, shape (B, A).
    """
    batch_size, action_count = q_gradient.shape
    all_actions_mask = (1 << action_count) - 1
    student = np.empty(action_count)
    teacher = np.empty(action_count)
    for row in range(batch_size):
        mask = forbidden_masks[slots[row]]
        if 0 < mask < all_actions_mask:
            compute_teacher_policy(q_values[row], 0, temperature, student)
            compute_teacher_policy(target_values[row - 2 * batch_size], mask, temperature, teacher)
            for action in range(action_count):
                difference = student[action] - teacher[action]
                q_gradient[row, action] += weight * difference / temperature / batch_size
