"""examples/slurm.sh on two hosts, which are network namespaces with no route to anywhere else."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, SMOKE, metrics, wait_until
from served import SMALL_RUN, assert_sampled_by, save_model

pytest.importorskip("ray", reason='Ray is not installed: pip install ".[ray]"')
HOSTS = ("10.77.0.1", "10.77.0.2")
SLURM = {
    "scontrol": 'echo "$3" | tr , "\\n"',
    "srun": """
        while [[ $1 == --* ]]; do [[ $1 == --nodelist=* ]] && host=${1#*=}; shift; done
        exec ip netns exec "$PREFIX$host" "$@"
    """,
}


def ip(command):
    subprocess.run(["ip", *command.split()], check=True, capture_output=True)


@pytest.fixture
def prefix():
    prefix = f"skillrise-{os.getpid()}-"
    first, second = spaces = [prefix + host for host in HOSTS]
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", first]).returncode:
        pytest.skip("network namespaces need root and iproute2")
    try:
        ip(f"netns add {second}")
        ip(f"link add eth0 netns {first} type veth peer eth0 netns {second}")
        for space, host in zip(spaces, HOSTS, strict=True):
            ip(f"-n {space} address add {host}/24 dev eth0")
            ip(f"-n {space} link set eth0 up")
            ip(f"-n {space} link set lo up")
        yield prefix
    finally:
        for space in spaces:
            listed = subprocess.run(["ip", "netns", "pids", space], capture_output=True, text=True)
            subprocess.run(["kill", "-9", *listed.stdout.split()], capture_output=True)
            subprocess.run(["ip", "netns", "delete", space])


@pytest.mark.slow
def test_one_command_trains_on_two_hosts_and_outlives_a_server(prefix, tmp_path):
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    # With this file, Ray does not ask which cloud it is in.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        "PATH": f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "PREFIX": prefix,
        "SLURM_JOB_NODELIST": ",".join(HOSTS),
        "SLURM_CPUS_ON_NODE": "1",
        "GLOO_SOCKET_IFNAME": "eth0",
        "RAY_USAGE_STATS_REPORT_URL": "none",
    }
    model, run = save_model(tmp_path / "model"), tmp_path / "run"
    engine = f'["{sys.executable}", "{ROOT / "tests" / "fake_engine.py"}"]'
    settings = SMALL_RUN | {"model.name": model, "model.tuning": "full", "train.steps": 4}
    settings |= {"scale.learners": 2, "scale.engine": "vllm", "scale.server_command": engine}
    job = ["ip", "netns", "exec", prefix + HOSTS[0], "bash", ROOT / "examples" / "slurm.sh", SMOKE]
    job += ["--out", run, *(f"--{key}={value}" for key, value in settings.items())]
    with (output := tmp_path / "job.log").open("w") as log:
        process = subprocess.Popen(job, env=variables, stdout=log, stderr=log)
        wait_until(lambda: any(run.glob("trials/step-*")) or process.poll() is not None, 600)
        assert process.poll() is None, output.read_text()
        starts = {log: log.read_text().split("\n")[0] for log in run.glob("vllm*.log")}
        by_host = {re.search(r"--host (\S+)", line)[1]: log for log, line in starts.items()}
        assert sorted(by_host) == list(HOSTS)
        os.kill(int(starts[by_host[HOSTS[1]]].split()[0]), signal.SIGKILL)
        assert process.wait(600) == 0, output.read_text()

    said = output.read_text()
    assert "A server is lost" in said and "is back" in said and "Restart" not in said
    assert "/v1/completions" in by_host[HOSTS[1]].read_text().split("--host")[2]
    assert [row["step"] for row in metrics(run, "train")] == [1, 2, 3, 4]
    assert_sampled_by(model, run, 4, 3)
