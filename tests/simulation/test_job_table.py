"""Replays of a table of jobs, in tenure's columns and in sacct's."""

import json

import pytest
from typer.testing import CliRunner

from scheduler import InputError, replay
from scheduler.cli import app
from scheduler.config.load import load_config
from scheduler.manifests.sources import from_objects, from_paths
from scheduler.objects.groups.pod_group import POD_GROUPS
from scheduler.simulation.replay.run import Replayer
from scheduler.simulation.replay.scenario import Scenario
from scheduler.simulation.replay.table import reading
from scheduler.simulation.replay.table.job import TableJob
from tests.builders import node, pod, taint
from tests.simulation.commands import invoke, written
from tests.simulation.test_replay import story

GPU, GI = "nvidia.com/gpu", 2**30
HEAD = "submit_s,duration_s,gpus"
NODES = [node(name, cpu=64, memory="512Gi", gpu=8) for name in ("n1", "n2")]
SACCT = """\
JobID|JobName|Account|Submit|Start|End|Elapsed|Timelimit|NNodes|AllocTRES|Priority
7|"a|lab|1970-01-01T00:01:00|1970-01-01T01:00:00|1970-01-02T03:00:00|1-02:00:00|2-00:00:00|2|\
billing=9,cpu=8,gres/gpu:a100=4,gres/gpu=4,gres/gpumem=80G,mem=62.50G,node=2|4000
7.batch|batch|lab|1970-01-01T01:00:00|1970-01-01T01:00:00|Unknown|1-02:00:00||1|cpu=4,node=1|
8_1|b|lab|100|200|Unknown|05:00|UNLIMITED|1|cpu=1,gres/gpu:a100=1,gres/gpu:t4=2,mem=500M|1
9+0|c||100|200|260|00:01:00|Partition_Limit|3|cpu=3|1
10_[1-9]|d|lab|100|Unknown|Unknown|00:00:00|01:00:00|1||1
11|e|lab|100|None|300|00:00:00|01:00:00|1||1
12|f|lab|100|300|300|00:00:00|01:00:00|1||1
"""


@pytest.fixture
def table(tmp_path):
    def write(*lines, name="jobs.csv"):
        (tmp_path / name).write_text("\n".join(lines))
        return tmp_path / name

    return write


def read(text):
    errors, warnings = [], []
    data = text if isinstance(text, bytes) else text.encode()
    return reading.read_table(data, "f", errors, warnings), errors, warnings


def test_a_job_that_exceeds_a_node_is_a_gang_and_counts_once(table):
    jobs = table(f"name,team,{HEAD}", "a,x,1000,100,8", "b,y,1010,50,13", "c,x,1400,600,1")
    run = replay(jobs, *NODES)

    assert story(run)[:3] == [("x/a", 0, 0, 100), ("y/b-0", 10, 100, 150), ("y/b-1", 10, 100, 150)]
    assert [x.requests[GPU] for x in run.attempts] == [8, 7, 6, 1]
    sizes, teams = (
        [(x.name, x.jobs, x.mean) for x in y] for y in (run.waits_by_size, run.waits_by_team)
    )
    assert sizes == [("1", 1, 0), ("8-15", 2, 45)]
    assert teams == [("x", 2, 0), ("y", 1, 90)]
    assert (run.first_arrival, run.last_arrival, run.warnings) == (0, 400, [])
    assert (run.utilization_during_arrivals[GPU], run.utilization[GPU]) == (0.2266, 0.1281)


@pytest.mark.parametrize(
    ("row", "nodes", "parts"),
    [
        ("0,1,2,100,,", NODES, [1, 1]),
        ("0,1,2,,600Gi,", NODES, [1, 1]),
        ("0,1,4,,,2", NODES, [2, 2]),
        ("0,1,16,,,", [*NODES, node("big", gpu=16)], [16]),
        ("0,1,24,,,", [*NODES, node("big", gpu=16)], [8, 8, 8]),
        ("0,1,8,,,", [node("n1", gpu=8, taints=[taint(GPU)])], [8]),
    ],
)
def test_a_job_is_split_to_suit_the_nodes(table, row, nodes, parts):
    run = replay(table(f"{HEAD},cpus,memory,nodes", row), *nodes)
    assert ([x.requests[GPU] for x in run.attempts], run.pending) == (parts, {})


def test_the_gpus_are_those_that_the_nodes_have(table):
    run = replay(table(HEAD, "0,1,2"), node("n1", allocatable={"amd.com/gpu": 2}))
    assert (run.attempts[0].requests, run.finished) == ({"amd.com/gpu": 2, "pods": 1}, 1)


def test_a_job_larger_than_the_cluster_stays_pending(table):
    run = replay(table(HEAD, "0,1,24"), *NODES)
    assert list(run.pending) == [f"default/line-2-{n}" for n in range(3)]
    assert run.waits_by_size == run.waits_by_team == []


def test_jobs_of_one_second_keep_their_order(table):
    rows = (
        f"{name},0,10,{gpus}" for name, gpus in zip("zbyaxc", (16, 16, 9, 16, 16, 9), strict=True)
    )
    run = replay(table(f"name,{HEAD}", *rows), *NODES)
    assert [(x.name, x.waited) for x in run.jobs] == list(
        zip("zbyaxc", range(0, 60, 10), strict=True)
    )


def test_a_limit_ends_a_gang_and_nothing_of_it_stays(table):
    jobs = table(f"{HEAD},limit_s,priority", "0,100,16,60,", "0,10,16,60,-5")
    scenario = Scenario([*from_paths([jobs]), *from_objects(NODES)], [], load_config(), None)
    spec = scenario.arrivals[-1].pod.spec
    run = Replayer(scenario).run("", lambda status: None)

    assert (spec.deadline_seconds, spec.completes, spec.priority) == (60, True, -5)
    assert (run.duration, run.expired, run.finished, run.warnings) == (70, 2, 2, [])
    assert not [*scenario.world.pods(), *scenario.world.cluster.objects(POD_GROUPS)]


def test_an_evicted_gang_comes_back(table):
    run = replay(table(f"{HEAD},priority", "0,100,16,0", "10,20,1,5"), *NODES)
    assert (run.duration, run.evictions, [x.waited for x in run.jobs]) == (130, 2, [20, 0])


def test_names_are_reported_as_written_and_never_collide(table):
    rows = ("A b,R&D", "a-b,r-d", "a-b,r-d", "web,", "\u65e5,\u672c")
    run = replay(table(f"name,team,{HEAD}", *(f"{x},0,1,1" for x in rows)), *NODES, pod("web"))
    assert [(x.name, x.team, *x.pods) for x in run.jobs[1:]] == [
        ("A b", "R&D", "r-d-2/a-b"),
        ("a-b", "r-d", "r-d/a-b"),
        ("a-b", "r-d", "r-d/a-b-2"),
        ("web", "default", "default/web-2"),
        ("\u65e5", "\u672c", "team/job"),
    ]


def test_sacct():
    assert read(SACCT) == (
        [
            TableJob("7", "lab", 60, 93600, 4, 8000, int(62.5 * GI), 172800, nodes=2),
            TableJob("8_1", "lab", 100, 300, 3, 1000, 500 * 2**20),
            TableJob("9+0", "", 100, 60, 0, 3000, nodes=3),
        ],
        [],
        [
            "f: jobs that still ran, and count with their time so far: 1",
            "f: jobs left out, since they never started: 3",
        ],
    )


def test_saccts_other_columns():
    text = "JobID|Submit|ElapsedRaw|AllocTRES|AllocGRES\n1|5|60|cpu=0|gpu:v100:8"
    assert read(text) == ([TableJob("1", "", 5, 60, 8)], [], [])
    assert read(text.removesuffix("gpu:v100:8"))[2] == ["f: has no job that asks for a GPU"]
    text = "JobIDRaw|User|Submit|Start|End|TimelimitRaw|ReqTRES|\n1|ann|5|10|70|2|gres/gpu=1|"
    assert read(text) == ([TableJob("1", "ann", 5, 60, 1, limit=120)], [], [])


@pytest.mark.parametrize(
    "text",
    [
        f'{HEAD},cpus\n0,"3,600",2.0,1.5\n,,,\n{HEAD},cpus\n',
        "sep=;\r\nMay's jobs\r\n\r\n Submit (s) ;Duration_S;GPUs;cpus;\r\n0;3 600;2;1,5;\r\n",
        f"{HEAD},cpus,limit_s\r0,01:00:00,2,1.500,NA".encode("utf-8-sig"),
        "submit_s\tduration_s\tgpus\tcpus\n0\t3.6E+03\t2\t1.5".encode("utf-16"),
    ],
)
def test_files_as_spreadsheets_save_them_read_alike(text):
    (job,), errors, warnings = read(text)
    assert (job[2:6], errors, warnings) == ((0, 3600, 2, 1500), [], [])


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (f"{HEAD}\n\n0,1,many", 'line 3: column gpus: "many" is not a number'),
        (f"{HEAD}\n0,1,0.5", 'line 2: column gpus: "0.5" must be a whole number'),
        (f"{HEAD}\n0,-1,1", 'line 2: column duration_s: "-1" must be from 0 seconds to 100 years'),
        (f"{HEAD}\n0,1", "line 2: column gpus: is empty"),
        (f"{HEAD}\n0,1,200,1", 'line 2: has 4 cells between ",", and the header has 3'),
        (f'{HEAD}\n0,"1,1\n0,1,1', "line 2: is not CSV (unexpected end of data); check its quotes"),
        (f"{HEAD},limit_s\n0,1,1,0", 'line 2: column limit_s: "0" must be from 1 to 2,147,483,647'),
        (f"{HEAD},memory\n0,1,1,16", 'line 2: column memory: "16" is not an amount of memory'),
        ("submit_s;duration_s;gpus\n0;1.200;1", 'line 2: column duration_s: "1.200" may have thou'),
        (f"{HEAD},team\n0,1,1,\xe9".encode("latin-1"), "line 2: is not UTF-8; save the file as"),
        (f"name,{HEAD}\nsum,0,1,1\nTotal,0,1,1\n\n", "line 3: looks like a row of totals"),
        (f"{HEAD},GPUs", "has the column gpus twice"),
        ("submit_s,gpus", "lacks the column duration_s"),
        ("JobID|Submit|Elapsed", "lacks the column AllocTRES or ReqTRES"),
        (
            "JobID|Submit|Elapsed|ReqTRES\n1|1/2/30|1|cpu=1",
            'line 2: column Submit: "1/2/30" is not',
        ),
        ("0,1,1", "has no header in its first 20 lines"),
    ],
)
def test_a_mistake_is_named(text, error):
    _, (said,), _ = read(text)
    assert said.startswith(f"f: {error}")


def test_a_misspelt_column_is_a_warning():
    assert read(f"{HEAD},limit\n0,1,1,5")[2] == [
        'f: unknown column "limit"; did you mean "limit_s"?'
    ]


def test_the_limits(table, monkeypatch):
    with pytest.raises(InputError, match="job line-2: with it, the jobs would make more than 500,"):
        replay(table(HEAD, "0,1,2000000000"), *NODES)
    assert read(HEAD + "\nx" * 200)[1][100:] == ["f: is not read beyond line 101"]
    monkeypatch.setattr(reading, "MOST_REPLICAS", 1)
    assert read(f"{HEAD}\n0,1,1\n0,1,1")[1] == ["f: has more than 1 jobs"]
    monkeypatch.setattr(reading, "MOST_MEBIBYTES", 0)
    assert read(HEAD)[1] == ["f: is larger than 0 MiB"]


def test_sacct_may_be_piped_in(tmp_path):
    args = ["simulate", "--replay", "-", str(written(tmp_path, *NODES)), "-o", "json"]
    (run,) = json.loads(CliRunner().invoke(app, args, input=SACCT).stdout)["runs"]
    assert [(x["name"], x["jobs"]) for x in run["waitsByTeam"]] == [("default", 1), ("lab", 2)]


def test_a_teams_name_stays_text(table, tmp_path):
    jobs, page = table(f"team,{HEAD}", "<b>\x1b[2J,0,1,1"), tmp_path / "page.html"
    result = invoke("simulate", "--replay", jobs, "-", "--report", page, objects=NODES)
    assert "  <b>\\x1b[2J  base  1 " in result.stdout
    assert "<td>&lt;b&gt;\\x1b[2J</td>" in page.read_text()


@pytest.mark.parametrize(
    ("flags", "said"), [([], "which only a replay takes"), (["--replay"], "needs nodes")]
)
def test_a_table_alone_is_not_enough(table, flags, said):
    result = invoke("simulate", table(HEAD, "0,1,1"), *flags)
    assert (result.exit_code, said in result.stderr) == (1, True)
