import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest
from matplotlib.colors import to_rgb

from espnet_batching import BudgetBatchSampler
from espnet_batching.report import plots


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_its_pictures_and_shows_keys_and_paths_as_text(cli, tmp_path):
    key = "<script>alert(1)</script>&amp;[bold]音"
    path = tmp_path / "<i>{{7*7}}$\\x$_shape"
    path.write_text(
        f"{key} 900\n" + "".join(f"u{i} {i}\n" for i in range(1, 300)), "utf-8"
    )
    text = cli.text("report", path, "--html", tmp_path / "report.html")

    page = Page(tmp_path / "report.html")
    for shown in (page.text, text):
        assert key in shown and str(path) in shown
    assert not {"script", "i"} & {tag for tag, _ in page.tags}
    links = [
        v for _, attrs in page.tags for k, v in attrs.items() if k in ("src", "href")
    ]
    assert all(link.startswith("data:") for link in links)
    images = [attrs["src"].split(",")[1] for tag, attrs in page.tags if tag == "img"]
    assert len(images) == 4
    for image in images:
        assert ElementTree.fromstring(base64.b64decode(image)).tag.endswith("svg")


def test_the_plot_draws_both_types_in_its_panels(cli, stats, tmp_path):
    cli.text("report", stats.folder, "--plot", tmp_path / "report.png")
    pixels = matplotlib.image.imread(tmp_path / "report.png")[..., :3]
    (cells, steps), (_, trade) = (
        np.array_split(half, 2, axis=1) for half in np.array_split(pixels, 2)
    )

    def count(panel, colour):
        return (np.abs(panel - to_rgb(colour)).max(axis=2) < 0.15).sum()

    # More than a legend's sample of the line would give.
    assert count(cells, plots.AFTER) > 1000 and count(trade, plots.AFTER) > 400
    assert count(steps, plots.BEFORE) > 1000 and count(steps, plots.AFTER) > 1000


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("count", [1, 50])
def test_a_corpus_of_equal_lengths_can_be_drawn(cli, stats, tmp_path, count):
    keys = list(stats.speech)[:count]
    stats.write("speech_shape", dict.fromkeys(keys, 100))
    stats.write("text_shape.bpe", dict.fromkeys(keys, 0), ",30")
    cli.text("report", stats.folder, "--plot", tmp_path / "report.svg")
    assert ElementTree.parse(tmp_path / "report.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("batch_type", ["budget", "folded"])
def test_categories_beside_the_data_are_found_and_drawn(cli, stats, config, batch_type):
    channels = {key: 1 + i % 2 for i, key in enumerate(stats.speech)}
    categories = stats.write("utt2category", channels)
    stats.write(
        "speech_shape", {k: f"{n},{channels[k]}" for k, n in stats.speech.items()}
    )
    path = config(
        batch_type=batch_type,
        batch_bins=4_000_000,
        train_data_path_and_name_and_type=[
            [str(stats.train / "wav.scp"), "speech", "sound"]
        ],
    )
    report = cli.json("report", stats.folder, path, "--plot", stats.folder / "plot.png")
    bins = report["budget"]["batch_bins"]
    sampler = BudgetBatchSampler(bins, stats.files, utt2category_file=categories)
    assert report["budget"]["useful"] == sampler.figures().useful
    assert matplotlib.image.imread(stats.folder / "plot.png").std() > 0


def test_a_failed_report_leaves_an_earlier_page_alone(cli, stats, config, tmp_path):
    page = tmp_path / "report.html"
    page.write_text("earlier")
    path = config(batch_type="budget", batch_bins=10)
    cli.refusal("report", stats.folder, path, "--html", page)
    assert page.read_text() == "earlier"
