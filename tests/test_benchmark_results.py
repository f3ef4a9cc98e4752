from benchmarks.erasure.results import Results


def test_a_killed_run_goes_on_without_repeating_a_trial(tmp_path):
    path, ran = tmp_path / "results.jsonl", []

    def trial(number):
        ran.append(number)
        return {"number": number}

    Results(path).of("series/0", trial, 0)
    with path.open("a") as file:
        file.write('["series/1", {"num')
    again = Results(path)
    for number in (0, 1):
        again.of(f"series/{number}", trial, number)
    again.of("series-b/0", trial, 2)
    assert ran == [0, 1, 2]
    assert Results(path).under("series") == [{"number": 0}, {"number": 1}]
