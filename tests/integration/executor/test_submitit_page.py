from support.submitit_page import PRINTED, WITH_JOBYARD, printed_by


def test_the_moved_program_prints_what_the_page_says_and_resumes_its_training(local_user):
    (local_user.folder / "inventory.yml").write_text("all: {hosts: {hpc: {ansible_connection: local}}}")
    # The warning comes at step 60 of each attempt that gets there, so only one that resumes can finish.
    warned = "step += 1\n        if step == 60:\n            signal.raise_signal(signal.SIGUSR2)\n"
    assert printed_by(WITH_JOBYARD.replace("step += 1\n", warned), local_user) == PRINTED
    (saved,) = local_user.home.glob(".jobyard/**/step.txt")
    assert saved.read_text() == "60"
