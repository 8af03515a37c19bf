"""The sampler that runs in the browser, and its page."""

import re
from itertools import product

import pytest
import torch
import traitlets
from playwright.sync_api import expect

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.viz import playground
from bdlsparse.viz.widget import joined

# Runs a posterior for so many samples a chain, without the page's pacing.
SAMPLED = """([data, state, rounds]) => {
    const posterior = posteriorOf(data, state, []);
    for (let taken = 0; taken < rounds * state.chains; ) taken += posterior.advance();
    const { mean, nll, sureFarAway, bytes } = posterior.summary();
    return { map: [...mean.slice(0, CELLS ** 2)], nll, sureFarAway, bytes };
}"""


@pytest.fixture
def scripts(page):
    page.add_script_tag(content=joined("sampler.js", "playground.js").replace("export default", ""))
    return page


@pytest.fixture
def sampled(scripts):
    data, usual = viz.Playground().data, playground.PRESETS[0]["settings"]
    return lambda rounds=6, **settings: scripts.evaluate(SAMPLED, [data, usual | settings, rounds])


@pytest.fixture
def shown(page, tmp_path):
    def show():
        filler = '<p style="margin-top: 3000px">The end</p>'
        (tmp_path / "own.html").write_text('<meta charset="utf-8">' + viz.Playground().to_html() + filler)
        page.goto((tmp_path / "own.html").as_uri())
        return page.locator(".score")

    yield show
    assert page.problems == []


@pytest.mark.parametrize("temperature", [0, 0.3])
def test_its_steps_are_the_packages(scripts, temperature):
    model = bs.MLP(playground.SIZES, seed=0).double()
    mask = bs.erdos_renyi_mask(model, 0.8, seed=0)
    settings = {"lr": 0.02, "friction": 0.1, "prior_precision": 3, "temperature": temperature, "num_data": 80}
    ours, replayed = (torch.Generator().manual_seed(1) for _ in range(2))
    sampler = bs.SGHMC(model.named_parameters(), mask=mask, generator=ours, **settings)
    keeps = [mask.get(name, torch.ones_like(p, dtype=torch.bool)) for name, p in model.named_parameters()]

    def active(tensors):
        parts = [tensor.detach()[keep].tolist() for tensor, keep in zip(tensors, keeps, strict=True)]
        return [weights + biases for weights, biases in zip(parts[::2], parts[1::2], strict=True)]

    layers = [
        [keep.shape[1], keep.shape[0], keep.flatten().nonzero()[:, 0].tolist(), values]
        for keep, values in zip(mask.values(), active(model.parameters()), strict=True)
    ]
    batches = torch.tensor(playground.points_of("moons", 320, seed=0), dtype=torch.float64).split(16)
    noise = []
    for batch in batches:
        sampler.zero_grad()
        torch.nn.functional.cross_entropy(model(batch[:, :2]), batch[:, 2].long()).backward()
        sampler.step()
        noise += active([torch.empty_like(p).normal_(generator=replayed) for p in model.parameters()])

    in_browser = scripts.evaluate(
        """([layers, batches, settings, noise]) => {
            const network = layers.map((layer) => layerOf(...layer));
            const draws = noise.flat().values();
            for (const batch of batches) sghmcStep(network, batch, settings, () => draws.next().value);
            return network.map((layer) => [...layer.values]);
        }""",
        [layers, [batch.tolist() for batch in batches], settings, noise],
    )
    for theirs, expected in zip(in_browser, active(model.parameters()), strict=True):
        assert theirs == pytest.approx(expected, abs=1e-10)


def test_its_noise_is_standard_normal(scripts):
    draws = torch.tensor(scripts.evaluate("() => Array.from({ length: 20000 }, randomSource(0).normal)"))
    shares = torch.tensor([0.01, 0.2, 0.5, 0.8, 0.99])
    assert draws.quantile(shares) == pytest.approx(torch.special.ndtri(shares), abs=0.08)
    assert abs((draws[1:] * draws[:-1]).mean()) < 0.03


def test_each_preset_shows_what_it_says(sampled):
    several, one, too_sparse = (sampled(**preset["settings"]) for preset in playground.PRESETS)
    unsure = [sum(0.1 < p < 0.9 for p in each["map"]) / len(each["map"]) for each in (several, one)]
    assert unsure[1] < 0.1 < 0.2 < unsure[0]
    assert one["sureFarAway"] > several["sureFarAway"] + 0.15
    assert max(several["nll"], one["nll"]) < 0.25 < 0.4 < too_sparse["nll"]


def test_its_bytes_are_an_ensembles(sampled):
    model = bs.MLP(playground.SIZES, seed=0)
    masks = [bs.erdos_renyi_mask(model, 0.8, seed=seed) for seed in range(2)]
    train = bs.Split(torch.eye(2), torch.arange(2))
    chains = [bs.sample_sghmc(model, train, mask=mask, burn_in=0, samples=5, seed=0) for mask in masks]
    assert sampled(chains=2)["bytes"] == bs.Ensemble(chains).nbytes


def test_no_corner_of_the_controls_diverges(sampled):
    for problem, sparsity, mask in product(playground.PROBLEMS, (0, 97), ("random", "pruned")):
        assert sampled(rounds=15, chains=1, problem=problem, sparsity=sparsity, mask=mask)["nll"] < 2


def test_it_waits_under_reduced_motion_and_takes_a_point(shown, page):
    score = shown()
    expect(score).to_contain_text("Press Run to sample.")
    page.get_by_role("button", name="Run").click()
    expect(score).to_contain_text("30 networks")
    page.get_by_role("button", name="Pause").click()
    points = page.locator(".map circle:not(.cursor)")
    page.locator(".map svg").click(position={"x": 20, "y": 20})
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    assert [float(point.get_attribute("cx")) for point in points.all()[80:]] == pytest.approx(
        [-3.15, 0.25], abs=0.1
    )
    page.get_by_role("button", name="Reset").click()
    expect(points).to_have_count(80)


def test_one_network_finishes_and_the_sliders_lead_back_to_several_masks(shown, page):
    page.set_viewport_size({"width": 360, "height": 700})
    score = shown()
    page.get_by_role("button", name="One network").click()
    expect(page.get_by_role("button", name="Finished")).to_be_disabled()
    page.locator("[data-trait=sparsity] input").fill(str(playground.SPARSITIES.index(80)))
    page.locator("[data-trait=chains] input").fill("5")
    expect(page.get_by_role("button", name="Several masks")).to_have_attribute("aria-pressed", "true")
    expect(score).to_be_in_viewport(ratio=1)


def test_it_starts_by_itself_and_rests_out_of_sight(shown, page):
    page.emulate_media(reduced_motion="no-preference")
    expect(shown()).to_contain_text(re.compile(r"\d networks"))
    page.get_by_text("The end").scroll_into_view_if_needed()
    changes = """async () => {
        const frames = async (count) => { while (count--) await new Promise(requestAnimationFrame); };
        const picture = () => document.querySelector(".map canvas").toDataURL();
        await frames(5);
        const before = picture();
        await frames(40);
        return picture() !== before;
    }"""
    assert not page.evaluate(changes)
    page.locator(".map").scroll_into_view_if_needed()
    assert page.evaluate(changes)


def test_a_resting_network_shows_on_a_light_and_on_a_dark_theme(shown, page):
    shown()
    page.get_by_role("button", name="One network").click()
    expect(page.get_by_role("button", name="Finished")).to_be_disabled()
    greys = page.get_by_role("img", name="The weights that the mask keeps").evaluate(
        """(canvas) => {
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return [...data].filter((_, place) => place % 4 === 0 && data[place + 3] > 100);
        }"""
    )
    assert 100 < sum(greys) / len(greys) < 170  # far from black and from white


def test_without_scripts_it_says_to_run_the_cell(browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.set_content(viz.Playground().to_html())
        expect(page.locator("body")).to_contain_text("run this cell", use_inner_text=True)


def test_a_setting_that_it_lacks_is_refused():
    with pytest.raises(traitlets.TraitError, match="80"):
        viz.Playground(sparsity=0.8)
