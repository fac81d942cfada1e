import psutil

from harness import tools
from harness.process import run


def test_the_demo_shows_each_outcome_and_leaves_no_process(tmp_path):
    env = {"PYTHONPATH": str(tools.ROOT / "tests"), "TMPDIR": str(tmp_path)}
    done = run([tools.program("python"), tools.ROOT / "scripts/demo.py"], env=env, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "The agent sees these tools: find_order, find_payment, refund\n" in done.stdout
    assert done.stdout.count('server received  find_order {"number": 7}\n') == 2
    assert done.stdout.count("server received  nothing\n") == 4
    assert "paid with the card [payment_card]." in done.stdout
    assert "Refunded 600 euros" in done.stdout.partition("Approved.")[2]
    assert "are made at the bank." in done.stdout.partition("POLICY_DENY")[2]
    directories = [process.info["cwd"] or "" for process in psutil.process_iter(["cwd"])]
    assert not [directory for directory in directories if directory.startswith(str(tmp_path))]
    assert not list(tmp_path.iterdir())
