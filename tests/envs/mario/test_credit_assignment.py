def test_credit_window_is_compared_with_equal_length_baseline(monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    from benchmarks.bench_mario import score_credit_assignment

    assert score_credit_assignment(last_avoidable_step=9, final_step=10, blamed_steps=[8, 9]) == (
        False,
        True,
        True,
        True,
    )
    assert score_credit_assignment(last_avoidable_step=8, final_step=10, blamed_steps=[8, 9]) == (
        False,
        False,
        True,
        True,
    )
    assert score_credit_assignment(last_avoidable_step=10, final_step=10, blamed_steps=[3, 4]) == (
        True,
        True,
        False,
        True,
    )
