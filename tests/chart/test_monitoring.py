"""The alerts and the dashboard, against the real promtool and Prometheus."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import urllib3
import yaml

from tests.builders import node, pod, priority_class, quota
from tests.rig import eventually
from tests.rig.chart import quota_crd, render
from tests.rig.process import Process, free_port

pytestmark = pytest.mark.full

# As text, or the values 0x60 would be read as hexadecimal.
CASES = yaml.load(Path(__file__).with_name("alerts.yaml").read_text(), yaml.BaseLoader)
# What service discovery adds to each series of the release.
RELEASE = {"namespace": "tenure", "service": "tenure"}


def program(name):
    return shutil.which(name) or pytest.fail(f"{name} is missing: apt-get install prometheus")


def promtool(*args, stdin=None):
    command = [program("promtool"), *args]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def chart():
    return render(prometheusRule={"enabled": True}, grafanaDashboard={"enabled": True})


@pytest.fixture
def rules(chart):
    return {
        rule["alert"]: rule for rule in chart["PrometheusRule"][0]["spec"]["groups"][0]["rules"]
    }


def test_each_alert_fires_on_its_trouble_and_on_nothing_like_it(chart, rules, tmp_path):
    def series(name, labels, values):
        pairs = ",".join(f'{key}="{value}"' for key, value in (RELEASE | labels).items())
        return {"series": f"{name}{{{pairs}}}", "values": values}

    def case(alert, inputs, firing):
        annotations = rules[alert]["annotations"]
        expected = [{"exp_labels": RELEASE | e, "exp_annotations": annotations} for e in firing]
        return {
            "interval": "1m",
            "input_series": [series(*each) for each in inputs],
            "alert_rule_test": [{"eval_time": "1h", "alertname": alert, "exp_alerts": expected}],
        }

    assert list(CASES) == list(rules)
    tests = [case(alert, its["quiet"], []) for alert, its in CASES.items()]
    tests += [case(alert, its["firing"], its["labels"]) for alert, its in CASES.items()]
    tests.append(case("TenureNotScheduling", [], [{"severity": "critical"}]))
    (tmp_path / "rules").write_text(yaml.safe_dump(chart["PrometheusRule"][0]["spec"]))
    (tmp_path / "tests").write_text(yaml.safe_dump({"rule_files": ["rules"], "tests": tests}))

    promtool("check", "rules", tmp_path / "rules")
    promtool("test", "rules", tmp_path / "tests")


def test_prometheus_scrapes_two_replicas_and_has_data_for_every_query(
    api, kubelets, tenure, chart, rules, tmp_path, request
):
    def query(expression):
        url = f"http://{address}/api/v1/query"
        reply = urllib3.request("GET", url, fields={"query": expression}).json()
        assert reply["status"] == "success", reply
        return [each["value"][1] for each in reply["data"]["result"] if each["value"][1] != "NaN"]

    api.create(quota_crd(), quota("default", 8))
    leader, standby = tenure(), tenure()
    targets = [{"targets": [leader.address, standby.address], "labels": RELEASE}]
    job = {"job_name": "tenure", "scrape_interval": "1s", "static_configs": targets}
    (tmp_path / "config").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus"), "--config.file=config", f"--web.listen-address={address}"]
    prometheus = Process([*command, "--storage.tsdb.path=data"], tmp_path / "log", cwd=tmp_path)
    request.addfinalizer(prometheus.kill)
    api.create(node("n1", cpu=1, gpu=8), priority_class("urgent", 100), pod("victim", cpu=1))
    eventually(lambda: api.node_of("victim"))
    prometheus.wait_until(lambda: "Server is ready" in prometheus.output)
    # A rate needs a sample from before the increase.
    eventually(lambda: query("scheduler_pod_scheduling_sli_duration_seconds_count"), 60)
    api.create(pod("urgent", cpu=1, priority_class="urgent"), pod("waiting", cpu=1))
    api.create(pod("small", cpu=0))

    (dashboard,) = chart["ConfigMap"][1]["data"].values()
    panels = json.loads(dashboard)["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    # A quiet alert returns nothing, so ask for the metrics that it reads.
    queries += [name for rule in rules.values() for name in re.findall(r"(\w+)\{", rule["expr"])]
    # This one has no series until a plugin fails.
    assert b"# TYPE tenure_plugin_errors_total " in leader.get("/metrics").data
    queries = [each for each in queries if "tenure_plugin_errors_total" not in each]

    def all_have_data():
        assert [e for e in queries if not query(e.replace("$__rate_interval", "1m"))] == []
        return True

    assert len(panels) == 25
    eventually(all_have_data, 60)
    eventually(lambda: query("sum(scheduler_pending_pods)") == ["1"])
    assert [query(each["expr"]) for each in panels[0]["targets"]] == [["1"], ["2"]]
    assert [alert for alert, rule in rules.items() if query(rule["expr"])] == []
    promtool("check", "metrics", stdin=leader.get("/metrics").data.decode())
