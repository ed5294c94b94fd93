"""Lets ESPnet spawn its own workers, which it does only for several GPUs, on a CPU."""

from espnet2.tasks.asr import ASRTask

from support.recording import record


class CpuTask(ASRTask):
    @classmethod
    def main_worker(cls, args):
        args.ngpu, args.local_rank = 0, None
        record(args.output_dir)
        super().main_worker(args)
