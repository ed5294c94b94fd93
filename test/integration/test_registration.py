"""The start-up hook, in new interpreters, beside real and changed ESPnets."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from textwrap import dedent

import pytest

HOOK = Path(__file__).parents[2] / "hook"


def python(code, *flags, **environment):
    command = [sys.executable, *flags, "-c", dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_hook_imports_nothing_but_itself():
    code = f"""
        import site, sys
        before = set(sys.modules)
        sys.path.append({str(HOOK)!r})
        line = open({str(HOOK / "espnet_batching.pth")!r}).read()
        exec(line), exec(line)
        print(*set(sys.modules) - before, len(sys.meta_path))
    """
    assert python(code, "-S").stdout.split() == ["_espnet_batching_hook", "4"]


def test_the_hook_is_harmless_without_espnet():
    code = f"""
        import site
        site.addsitedir({str(HOOK)!r})
        try:
            import espnet2.tasks.abs_task
        except ModuleNotFoundError as error:
            print(error.name)
    """
    done = python(code, "-S")
    assert (done.stdout, done.stderr) == ("espnet2\n", "")


def test_a_broken_install_of_ours_leaves_espnet_importable(tmp_path):
    (tmp_path / "espnet2/tasks").mkdir(parents=True)
    (tmp_path / "espnet2/tasks/abs_task.py").write_text("print('imported')")
    code = f"import site; site.addsitedir({str(HOOK)!r}); import espnet2.tasks.abs_task"
    done = python(code, "-S", "-P", PYTHONPATH=str(tmp_path))
    assert done.stdout == "imported\n"
    assert "espnet_batching is not loaded" in done.stderr


@pytest.mark.parametrize(
    "module",
    ["espnet2.samplers.build_batch_sampler", "espnet3.components.data.dataloader"],
)
def test_one_import_is_enough_and_draws_no_random_number(module, corpus):
    if not find_spec(module.partition(".")[0]):
        pytest.skip("ESPnet 202511 has no ESPnet3")
    code = f"""
        import pickle, random, sys, numpy, torch
        def states():
            torchs = torch.get_rng_state().tolist()
            return pickle.dumps([random.getstate(), numpy.random.get_state(), torchs])
        before = states()
        from {module} import build_batch_sampler
        files = [{str(corpus.train.folder / "speech_shape")!r}]
        print(type(build_batch_sampler("budget", 1, 24000, files)).__name__)
        print(states() == before, "espnet2.tasks.abs_task" in sys.modules)
    """
    assert python(code).stdout.split() == ["BudgetBatchSampler", "True", "False"]


CHANGED_TASK = """
from espnet2.samplers.build_batch_sampler import build_batch_sampler

class AbsTask:
    @classmethod
    def build_sequence_iter_factory(cls, renamed):
        return renamed

    @classmethod
    def build_iter_options(cls, args, distributed_option, mode, added):
        return added

def stock_run():
    assert AbsTask.build_sequence_iter_factory(renamed=1) == 1
    assert AbsTask.build_iter_options(None, None, "train", added=2) == 2
"""


@pytest.mark.parametrize(
    "task", ["def stock_run(): pass", CHANGED_TASK], ids=["gone", "changed"]
)
def test_an_unknown_espnet_runs_stock_types_and_refuses_ours(task, corpus, tmp_path):
    (tmp_path / "abs_task.py").write_text(task)
    code = f"""
        import espnet2.tasks
        espnet2.tasks.__path__.insert(0, {str(tmp_path)!r})
        from espnet2.tasks import abs_task
        from espnet2.samplers.build_batch_sampler import build_batch_sampler
        abs_task.stock_run()
        files = [{str(corpus.train.folder / "speech_shape")!r}]
        print(len(build_batch_sampler("sorted", 60, 1, files)))
        try:
            build_batch_sampler("budget", 1, 24000, files)
        except ValueError as error:
            print(error)
    """
    done = python(code)
    assert done.stdout.startswith(
        "2\nespnet_batching supports ESPnet 202511 and 202611"
    )
    assert "espnet_batching" not in done.stderr
