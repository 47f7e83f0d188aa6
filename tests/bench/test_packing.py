"""The packing benchmark, on traces that are made up."""

from tests.bench import philly
from tests.bench.packing import main

PODS = "num_gpu,gpu_spec,cpu_milli,memory_mib\n" + "1,{},1000,1\n"
NODES = "sn,cpu_milli,memory_mib,gpu,model\na,9000,9,8,T4\nb,9000,9,8,P100\nc,9000,9,0,"
JOBS = f"submit_s,team,gpus,duration_s\n0,t,8,99\n{49 * philly.DAY},t,128,{14 * philly.DAY}"


def test_it_fills_in_the_page(tmp_path):
    (tmp_path / "openb_pod_list_default.csv").write_text(PODS.format(""))
    (tmp_path / "openb_pod_list_gpuspec33.csv").write_text(PODS.format("T4|A10"))
    (tmp_path / "openb_node_list_all_node.csv").write_text(NODES)
    (tmp_path / "philly_jobs.csv").write_text(JOBS)
    main([str(tmp_path), "--seeds", "1", "--out", str(tmp_path)])
    row = "| tenure | 100.0% (100.0% to 100.0%) | 0 | 50.0% (50.0% to 50.0%) | 12.5% (12.5% to"
    assert row in (tmp_path / "performance.md").read_text()
