"""The report, in a browser."""

from recsys.core.workspace.run_log import PublicationRecord, RunRecord, TrainingRecord
from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.operations.report.html import write_brief_report, write_report
from recsys.outputs.database import publish_to_workspace
from recsys.outputs.files import write_explanations
from recsys.recommenders.methods.buy_again import BuyAgain
from support.scoring import score_in_memory
from support.services import launch_chromium

XSS_PAYLOAD = '<img src=x onerror="document.title=1">' + "x" * 80


def test_report_renders_in_browser(shop, small_bakery, bakery_evaluation):
    shop.ingest(small_bakery.events, products=small_bakery.products.assign(name=XSS_PAYLOAD))
    result = score_in_memory(BuyAgain(), shop.load_history())
    publish_to_workspace(result, shop.workspace.lists_file)
    write_explanations(result, shop.workspace)
    metrics = {name: scores.metrics for name, scores in bakery_evaluation.results.items()}
    RunRecord(
        command="nightly",
        state="finished",
        as_of=DEFAULT_END_DATE,
        warnings=[XSS_PAYLOAD],
        training=TrainingRecord(
            model_version=1,
            method="ranker",
            promotion_summary="",
            metrics=metrics,
            list_ndcg={"discover": 0.123},
            candidate_recall={"union": 0.9},
            importance_by_group=bakery_evaluation.ranker.compute_group_importance(),
        ),
        publication=PublicationRecord(
            model_version=1,
            customer_count=600,
            listed_product_count=40,
            available_product_count=80,
            reason_shares={"habit": 1},
        ),
        live_ndcg={
            day: {"published": 0.3, "best_sellers": 0.1} for day in ("2026-05-01", "2026-05-02")
        },
    ).save(shop.workspace)
    write_report(shop.workspace, shop.settings)
    write_brief_report(shop.workspace, is_running=True)  # which keeps the sample customers

    with launch_chromium() as browser:
        for width in (1280, 360):
            page = browser.new_page(viewport={"width": width, "height": 800})
            requests = []
            page.on("request", requests.append)
            page.goto(shop.workspace.report_file.as_uri())
            text = page.inner_text("main")
            ranker = metrics["ranker"]
            baseline = metrics["buy_again"]
            assert baseline["ndcg"] > metrics["best_sellers"]["ndcg"]
            assert f"{ranker['ndcg'] / baseline['ndcg']:.2f}×" in text
            assert f"From buy again: {baseline['hit_rate']:.0%}" in text
            assert f"{ranker['repeat_ndcg']:.3f}\t{ranker['first_ndcg']:.3f}" in text
            assert "discover\n0.123" in text
            assert "50%" in text
            assert "days old" in text
            assert text.count(XSS_PAYLOAD) > 20
            assert "C00" not in text  # customer ids
            assert len(requests) == 1
            assert page.locator("img").count() == 0
            assert page.locator("polyline").count() == 3
            assert page.evaluate("document.documentElement.scrollWidth") <= width
