"""`plan` over a cluster: what today costs, the advice, and the forms that it is handed on in."""

import csv
import io
import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tests.admin.browser import chromium
from tests.support.objects import endpoint, endpoint_slice, node, policy, service
from xds.plan.layouts import Needs, safe_layout

NODES = [node(f"node-{zone}", zone, "r1") for zone in "abc"]
PRICED = "--gb-per-month 3000 --price-per-gb 0.1"
HEADER = "service,source_zone,gb_per_month\n"


def app(zones, name="web", namespace="shop", **spec):
    pods = [endpoint(f"192.0.2.{n}", zone, f"node-{zone}") for n, zone in enumerate(zones)]
    return service(name, namespace, **spec), endpoint_slice(name, pods, namespace=namespace)


@pytest.fixture
def plan(zonewise):
    def run(line, *objects):
        result = zonewise(f"plan -o json {line}", *NODES, *objects)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


@pytest.fixture
def sheet(tmp_path):
    def save(content):
        path = tmp_path / "traffic.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return f"--traffic {path}"

    return save


def test_one_volume_counts_once_however_many_services_and_ports_there_are(plan):
    ports = [{"name": "http", "port": 80}, {"name": "admin", "port": 81}]
    result = plan(PRICED, *app("abc", ports=ports), *app("aabbcc", "api"))
    total = result["total"]
    assert (total["cost_today"], total["cost_recommended"], total["saving"]) == (200, 0, 200)
    assert [(s["name"], s["saving"]) for s in result["services"]] == [
        ("shop/api", 133.3333),
        ("shop/web", 66.6667),
    ]


@pytest.mark.parametrize(
    ("spec", "today"),
    [
        ({}, 0.667),
        ({"trafficDistribution": "PreferClose"}, 0),
        ({"trafficDistribution": "PreferSameNode"}, 0),
        # The controller has withheld its hints, so kube-proxy has none to follow.
        ({"annotations": {"service.kubernetes.io/topology-mode": "Auto"}}, 0.667),
        (
            {
                "annotations": {"service.kubernetes.io/topology-mode": "Auto"},
                "trafficDistribution": "PreferClose",
            },
            0.667,
        ),
    ],
)
def test_today_is_what_kube_proxy_does_whatever_zonewise_would(plan, spec, today):
    result = plan("", *app("abc", **spec), policy("Service", "web", mode="PreferZone"))
    assert result["services"][0]["cross_zone_today"] == today


def test_today_follows_the_hints_that_are_there(plan):
    declared, listed = app("aabb")
    for entry, zone in zip(listed["endpoints"], "acbc", strict=True):
        entry["hints"] = {"forZones": [{"name": zone}]}
    assert plan("", declared, listed)["services"][0]["cross_zone_today"] == 0.333


@pytest.mark.parametrize(
    ("zones", "action", "advice", "after"),
    [
        ("aabbcc", "traffic-distribution", "trafficDistribution", 0),
        ("ab", "traffic-distribution", "trafficDistribution", 0.333),
        ("abbbbbcccccc", "move-pods", "move 3 pods to a, then", 0),
        ("aaaabbbbccc", "add-pods", "add 1 pod to c, then", 0),
        ("aabc", "balanced", "Balanced, through a proxy", 0.117),
    ],
)
def test_it_advises_the_cheapest_thing_that_is_safe(plan, zones, action, advice, after):
    (case,) = plan("", *app(zones))["services"]
    assert (case["action"], case["cross_zone_recommended"]) == (action, after)
    assert case["advice"].startswith(advice)
    assert case["hottest_pod_recommended"] <= 1.1


def test_once_the_advice_is_taken_it_is_today_and_nothing_is_left_to_do(plan):
    (before,) = plan(PRICED, *app("abbbbbcccccc"))["services"]
    patch = json.loads(before["apply"].split("'")[1])
    moved = "".join(zone * count for zone, count in before["pods_recommended"].items())
    (after,) = plan(PRICED, *app(moved, **patch["spec"]))["services"]
    assert (after["action"], after["cost_today"]) == ("nothing", before["cost_recommended"])

    (proxied,) = plan("", *app("aabc"))["services"]
    assert plan("", *app("aabc"), proxied["apply"])["backends"][0]["mode"] == "balanced"


def test_a_setting_that_overloads_a_pod_today_is_not_left_alone(plan):
    (case,) = plan(PRICED, *app("aabc", trafficDistribution="PreferSameZone"))["services"]
    assert (case["action"], case["saving"]) == ("balanced", -35)
    assert "today's setting runs a pod at 1.3x the mean" in case["advice"]


def test_the_patch_removes_an_annotation_that_would_win_over_it(plan):
    auto = {"service.kubernetes.io/topology-mode": "Auto"}
    (case,) = plan("", *app("abc", annotations=auto))["services"]
    assert '"service.kubernetes.io/topology-mode":null' in case["apply"]


def test_slices_of_another_controller_get_no_hints_from_traffic_distribution(plan):
    declared, listed = app("abc")
    listed["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] = "example.test"
    assert plan("", declared, listed)["services"][0]["action"] == "balanced"


@given(
    st.fixed_dictionaries(dict.fromkeys("abc", st.integers(0, 9))),
    st.fixed_dictionaries(dict.fromkeys("abc", st.integers(1, 9))),
    st.integers(1, 3),
)
def test_a_layout_overloads_no_pod_empties_no_zone_and_survives_a_loss(pods, rates, added):
    demand = {zone: rate / sum(rates.values()) for zone, rate in rates.items()}
    total = sum(pods.values()) + added
    if layout := safe_layout(pods, Needs(demand, 1.1 / total, 2, 2.2 / total), total, set("abc")):
        assert sum(layout.values()) == total
        assert all(layout[zone] for zone, count in pods.items() if count)
        for lost, most in [(None, 1.1), *((zone, 2.2) for zone in layout)]:
            left = {zone: count for zone, count in layout.items() if zone != lost}
            sent = {z: x / (1 - demand.get(lost, 0)) for z, x in demand.items() if z != lost}
            spread = sum(x for zone, x in sent.items() if zone not in left) / sum(left.values())
            assert max(sent[z] / n + spread for z, n in left.items()) * total <= most + 1e-6


def test_pods_follow_demand_only_as_far_as_the_loss_of_a_zone_allows(plan):
    demand = "--demand a=70,b=20,c=10"
    (case,) = plan(demand, *app("aaabbbccc"))["services"]
    assert (case["pods_recommended"], case["pods_added"]) == ({"a": 6, "b": 3, "c": 2}, 2)
    assert case["hottest_pod_after_zone_loss"] == 2

    placed = app("aaaaaabbbcc", trafficDistribution="PreferClose")
    (lost,) = plan(f"{demand} --fail-zone a", *placed)["services"]
    assert lost["hottest_pod_today"] * 9 / 5 == approx(2, abs=0.01)  # against the mean of 9 pods


@pytest.mark.parametrize(
    ("flag", "action", "saving"),
    [
        ("", "add-pods", 200),
        ("--price-per-pod 30", "add-pods", 170),
        ("--price-per-pod 150", "balanced", 190),
    ],
)
def test_added_pods_are_paid_for_out_of_the_saving(plan, flag, action, saving):
    result = plan(f"{PRICED} {flag}", *app("aaaabbbbccc"))
    assert (result["services"][0]["action"], result["total"]["saving"]) == (action, saving)
    assert any("Nor are added pods (1)" in line for line in result["assumptions"]) == (not flag)


def test_it_prints_a_spread_for_even_pods_and_a_deployment_for_each_zone_otherwise(plan):
    (even,) = plan("", *app("a" * 10 + "b" * 22 + "c" * 28))["services"]
    assert even["pods_recommended"] == {"a": 20, "b": 20, "c": 20}
    spec = json.loads(even["place_pods"].split("'")[1])["spec"]
    assert spec["replicas"] == 60
    assert spec["template"]["spec"]["topologySpreadConstraints"][0]["maxSkew"] == 1

    (uneven,) = plan("--demand a=70,b=20,c=10", *app("aaabbbccc"))["services"]
    specs = [json.loads(patch)["spec"] for patch in uneven["place_pods"].split("'")[1::2]]
    placed = {(*s["template"]["spec"]["nodeSelector"].values(), s["replicas"]) for s in specs}
    assert placed == {("a", 6), ("b", 3), ("c", 2)}


def test_each_remedy_is_shown_at_a_peak_and_with_a_lost_or_a_sick_zone(zonewise, plan):
    (case,) = plan("", *app("aabbcc"))["services"]
    fields = ("hottest_pod_at_peak", "hottest_pod_after_zone_loss", "sick_zone_share")
    assert {each["action"]: [each[name] for name in fields] for each in case["remedies"]} == {
        "nothing": [1.33, 1.5, 0.333],
        "traffic-distribution": [2, 1.5, 1],
        "balanced": [1.47, 1.5, 1],
    }
    assert [each["sick_zone"] == "stays" for each in case["remedies"]] == [True, True, False]
    printed = " ".join(zonewise("plan", *NODES, *app("aabbcc")).stdout.split())
    assert "traffic-distribution 2/2/2 0% 1.0x 2.0x 1.5x 100% until it is mended advised" in printed


@pytest.mark.parametrize(
    ("flags", "capacity", "action"),
    [
        ("--peak 2", None, "traffic-distribution"),
        ("--peak 3", None, "balanced"),
        ("--demand a=200,b=200,c=200", 200, "traffic-distribution"),
        ("--demand a=200,b=200,c=200", 150, "balanced"),
    ],
)
def test_the_free_setting_is_advised_only_where_it_holds_at_the_peak(plan, flags, capacity, action):
    stated = [policy("Service", "web", balanced={"maxRequestsPerEndpoint": capacity})]
    (case,) = plan(flags, *app("aabbcc"), *stated * bool(capacity))["services"]
    assert case["action"] == action


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("v1.30.9", "mode: Balanced"),
        ("v1.32.3-eks-473151a", '"PreferClose"'),
        ("v1.34.1-gke.1200", '"PreferSameZone"'),
        ("", '"PreferClose"'),
    ],
)
def test_the_patch_suits_the_clusters_version(plan, version, expected):
    dated = node("dated", "a", "r1") | {"status": {"nodeInfo": {"kubeletVersion": version}}}
    assert expected in plan("", dated, *app("abc"))["services"][0]["apply"]


def test_services_that_cannot_gain_are_set_aside_with_the_reason(plan):
    result = plan(
        PRICED,
        *app("aabbcc", "kafka", clusterIP="None"),
        service("rds", type="ExternalName", externalName="db.example.test"),
        *app("abc", "agent", internalTrafficPolicy="Local"),
        *app("a", "lone"),
        *app("abc", "edge", type="LoadBalancer", externalTrafficPolicy="Local"),
        *app("abc", "kubernetes", "default"),
        *app("abc", "kube-dns", "kube-system"),
        service("idle"),
    )
    reasons = {case["name"]: case["set_aside"].split(",")[0] for case in result["services"]}
    assert reasons == {
        "shop/kafka": "headless",
        "shop/rds": "ExternalName",
        "shop/agent": "internalTrafficPolicy: Local",
        "shop/lone": "one pod",
        "shop/edge": "externalTrafficPolicy: Local",
        "default/kubernetes": "Kubernetes' own",
        "kube-system/kube-dns": "Kubernetes' own",
        "shop/idle": "no ready pod",
    }
    assert (result["total"]["cost_today"], result["total"]["saving"]) == (50, 0)
    assert not any(case["apply"] for case in result["services"])
    assert all("shop/" in advice["target"] for advice in result["advice"])
    (rds,) = (each for each in result["backends"] if "rds" in each["name"])
    assert not any("unserved_share" in mode for mode in rds["modes"].values())


def many():
    layouts = ("aabbcc", "aabc", "abbbbbcccccc", "a", "aaaabbbbccc")
    return [each for n in range(60) for each in app(layouts[n % 5], f"app-{n}", f"team-{n % 7}")]


def test_the_summary_of_sixty_services_fits_two_screens(zonewise):
    summary = zonewise(f"plan {PRICED}", *NODES, *many()).stdout
    assert len(summary.splitlines()) <= 48
    assert "Today, under kube-proxy 66.7% 200.00" in " ".join(summary.split())
    assert "team-0/app-0" not in summary
    assert "team-0/app-0:80" in zonewise("plan --detail", *NODES, *many()).stdout


@pytest.mark.slow
def test_a_dump_as_large_as_kubectl_writes_for_ten_thousand_services_loads(zonewise, tmp_path):
    items = [*NODES, *many()]
    indentation = " " * (100 * 2**20 // len(items))  # which is most of such a dump
    listed = f",{indentation}".join(map(json.dumps, items))
    (tmp_path / "dump.json").write_text(f'{{"apiVersion":"v1","kind":"List","items":[{listed}]}}')
    result = zonewise(f"plan -o json -f {tmp_path / 'dump.json'}")
    assert len(json.loads(result.stdout)["services"]) == 60


def test_namespace_and_selector_work_on_files(plan):
    labelled = app("abc", "api", "pay")
    labelled[0]["metadata"]["labels"] = {"tier": "front"}
    for flag in ("--namespace pay", "--selector tier=front"):
        (case,) = plan(flag, *app("abc"), *labelled)["services"]
        assert (case["name"], case["pods"]) == ("pay/api", {"a": 1, "b": 1, "c": 1})


def test_a_traffic_file_gives_each_service_its_volume_and_its_demand(zonewise, sheet):
    flag = sheet(f"{HEADER}shop/web,a,700\nweb.shop.svc,b,200\nweb:80,c,100\nshop/gone,a,5\n")
    result = zonewise(f"plan -o json {flag}", *NODES, *app("aabbcc"), *app("abc", "api"))
    printed = json.loads(result.stdout)
    web, api = printed["services"]
    assert (web["gb_per_month"], web["cost_today"]) == (1000, 13.3333)
    assert (web["action"], web["pods_recommended"]) == ("add-pods", {"a": 4, "b": 2, "c": 1})
    assert (api["cost_today"], printed["no_data"]) == (None, ["shop/api"])
    assert "left out, as the input has no such Service: 'shop/gone'" in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}web,a,1200.5\nweb,b,30\n".replace("\n", "\r\n").encode("utf-8-sig"),
        f"{HEADER}web,a,1200.5\nweb,b,30\n".replace(",", "\t").encode("utf-16"),
        "sep=;\nTraffic in May\n\nService;Source zone;GB per month\nweb;a;1.200,5\nweb;b;30\n;;\n",
        'gb_per_month,note,source_zone,service\n"1,200.50",x,A, Web \n3E1,,b,web\n9,,,Total\n',
        f"namespace,{HEADER}shop,web,a,1 200 GB\nshop,web,a,0.5\nshop,web,b,30\n",
        f"Namespace,{HEADER}shop,web,a,1200.5\nshop,web,b,30\nshop Total,,,9\nTotal,,,9\n",
        "Trafic \u2013 ao\xfbt\r\nService;Co\xfbt, \u20ac;Source zone;GB per month\r\n"
        "web;;a;1\xa0200,5\r\nweb;\xe9t\xe9;b;30\r\n".encode("cp1252"),
    ],
    ids=["excel", "unicode-text", "german", "formatted", "pivoted", "totals", "windows"],
)
def test_a_traffic_file_is_read_as_spreadsheets_save_it(plan, sheet, content):
    result = plan(sheet(content), *app("abc"))
    assert result["services"][0]["gb_per_month"] == 1230.5
    assert result["backends"][0]["demand"] == {"a": 0.976, "b": 0.024}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("service,zone,gb_per_month\n", "missing: source_zone"),
        (f"{HEADER}shop/web,a,-3\n", "traffic.csv:2: gb_per_month: '-3' is not a number"),
        (f"{HEADER}shop/web,a,1,200\n", "traffic.csv:2: has more cells than the header"),
        (f"{HEADER}shop/web,a,1.200\n".replace(",", ";"), "may have decimals or thousands"),
        (f'{HEADER}shop/web,a,"1,5"\nshop/web,b,1.5\n', "has a decimal comma, but"),
        (f"{HEADER}shop/web,d,1\n", "traffic.csv:2: source_zone: no zone 'd'"),
        (f"{HEADER}web,a,1\n", "in several namespaces; write pay/web or shop/web"),
        (b"PK\x03\x04\xff\xfe", "is not CSV with the columns"),
    ],
)
def test_a_doubtful_traffic_file_is_refused_with_its_line(zonewise, sheet, content, message):
    result = zonewise(f"plan {sheet(content)}", *NODES, *app("abc"), *app("abc", namespace="pay"))
    assert (result.exit_code, message in result.stderr) == (1, True), result.output


@pytest.mark.parametrize("cell", [",n/a", ",#N/A", ",", ", - ", ""])
def test_a_service_that_lacks_a_figure_gets_no_advice_in_any_format(zonewise, sheet, cell):
    flag = sheet(f"{HEADER}web,a{cell}\nweb,b,900\nweb,c,10\napi,,300\n")
    objects = (*NODES, *app("aaaabbbbcccc"), *app("abc", "api"))
    printed = {
        form: zonewise(f"plan {flag} --detail -o {form}", *objects).stdout
        for form in ("table", "json", "csv", "html")
    }
    for output in printed.values():
        assert "traffic.csv:2 has no figure" in output
        assert ("service/api" in output, "service/web" in output) == (True, False)
    result = json.loads(printed["json"])
    assert (result["no_data"], result["total"]["gb_per_month"]) == (["shop/web"], 300)
    assert [each["recommended"] for each in result["backends"]] == ["prefer-zone", None]
    assert [each["target"] for each in result["advice"]] == ["Service shop/api"]


def test_the_report_is_dated_names_its_currency_and_counts_only_services_with_data(zonewise, sheet):
    line = f"plan -o html --currency <b>R$ {sheet(HEADER + 'web,,3000')}"
    before = date.today()
    page = zonewise(line, *NODES, *app("abc"), *app("abc", "silent")).stdout
    assert any(f"<time>{day}</time>" in page for day in (before, date.today()))
    assert "<b>40.00</b>&lt;b&gt;R$ a month" in page
    assert 'data-label="Services">1<' in page
    assert "<summary>Keep requests in their zone</summary>" in page


def test_the_sheet_sums_to_the_total_and_keeps_names_as_text(zonewise):
    objects = (*app("abc", "dec", "10"), *app("aabc", "x", "=cmd"), *app("abc"))
    printed = zonewise(f"plan -o csv {PRICED}", *NODES, *objects).stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert {row["service"] for row in rows} == {"'10/dec", "'=cmd/x", "shop/web"}
    assert sum(float(row["cost_today"]) for row in rows) == approx(200, abs=0.01)
    assert not [cell for row in rows for cell in row.values() if cell[:1] in tuple("=+-@")]


@pytest.mark.slow
def test_the_report_needs_nothing_else_and_shows_names_as_text(zonewise):
    name = "<img src=x>"
    printed = zonewise(f"plan -o html {PRICED}", *NODES, *many(), *app("abc" * 9, name)).stdout
    with chromium() as browser, browser.new_page(viewport={"width": 390, "height": 800}) as page:
        requested = []
        page.on("request", requested.append)
        page.set_content(printed)
        assert "200.00" in page.inner_text(".cards")
        assert page.inner_text(".chart span") == f"shop/{name}"
        bars = [bar.bounding_box()["width"] for bar in page.locator("rect.saved").all()]
        assert bars[1] / bars[0] == approx(12 / 27, abs=0.02)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        savings = [cell.bounding_box() for cell in page.locator("[data-label^=Saving]").all()]
        assert len(savings) > 40
        assert all(0 <= box["x"] < box["x"] + box["width"] <= 390 for box in savings)
        assert not requested
