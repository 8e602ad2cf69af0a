"""WebShop, against what the original recorded, and on a shop small enough to work by hand."""

import json
import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations

import pytest
from helpers import ROOT, SMOKE, metrics, outside_data
from hypothesis import given
from hypothesis import strategies as st

import skillrise
from skillrise.envs.builtin.webshop.environment import WebShop, WebShopConfig
from skillrise.envs.builtin.webshop.pages import Visit
from skillrise.envs.builtin.webshop.products import Goal, goals_for
from skillrise.envs.builtin.webshop.reward import COLOURS, Judge, has_attribute, similar
from skillrise.envs.sequences import check_splits, held_out_sequences, training_sequences
from skillrise.types import SPLITS, Task

pytest.importorskip("bm25s", reason='pip install ".[webshop]"')
pytest.importorskip("rapidfuzz", reason='pip install ".[webshop]"')

ITEMS, ATTRIBUTES = "items_shuffle_1000.json", "items_ins_v2_1000.json"


def shop_at(data, **settings):
    return WebShop(WebShopConfig(data=str(data), **settings))


def stored(file):
    return json.loads(file.read_bytes())


@pytest.fixture(scope="module")
def data(unpacked):
    return unpacked("webshop") / "webshop"


@pytest.fixture(scope="module")
def tagged(data):
    return shop_at(data.parent)


@pytest.fixture(scope="module")
def env(data, tmp_path_factory):
    """As a user has it: the two official files and nothing else."""
    folder = tmp_path_factory.mktemp("official")
    for name in (ITEMS, ATTRIBUTES):
        (folder / name).symlink_to(data / name)
    return shop_at(folder)


@pytest.fixture(scope="module")
def purchases():
    cases = stored(outside_data("webshop_rewards.json"))
    assert len(cases) == 300
    return cases


def recorded_goal(env, record):
    """With the recorded price cap, which was a random draw."""
    options = tuple(record["goal_options"].items())
    (goal, *_) = (g for g in goals_for(env.shop.products[record["asin"]]) if g.options == options)
    goal = replace(goal, price_cap=record["price_upper"])
    assert goal.text == record["instruction_text"]
    assert list(goal.product.asked_attributes) == record["attributes"]
    return goal


def reward_for(env, case):
    bought = case["purchase"]
    product, chosen = env.shop.products[bought["asin"]], bought["options"].values()
    return env.shop.judge.reward(recorded_goal(env, case["goal"]), product, bought["price"], chosen)


def expert_finishes(env, turns):
    for turn in range(1, turns + 1):
        if (outcome := env.step(env.expert())).done:
            return turn if outcome.won else None
    return None


@pytest.mark.slow
def test_the_recorded_pages_are_reproduced(env, data):
    transcripts, products = stored(data / "transcripts.json"), env.shop.products
    assert len(transcripts) == 8
    for transcript in transcripts:
        goal, ranking = recorded_goal(env, transcript["goal"]), transcript["search_results"]
        visit = Visit(goal.text, lambda query, by=ranking: [products[asin] for asin in by[query]])
        *steps, last = transcript["steps"]
        for step in steps:
            visit.act(step["action"] or "")
            assert visit.text == step["observation"] and not visit.bought
            assert visit.labels == [label for label in step["clickables"] if label != "search"]
        visit.act(last["action"])
        reward = env.shop.judge.reward(goal, visit.bought, 0, visit.chosen.values())
        assert reward.score == last["reward"]


@pytest.mark.slow
def test_the_recorded_rewards_are_reproduced_given_the_recorded_nouns(tagged, purchases):
    for case in purchases:
        reward = reward_for(tagged, case)
        parts = {
            "r_type": reward.type_factor,
            "title_score": reward.title_overlap,
            "r_att": sum(reward.attributes) / len(reward.attributes),
            "r_price": reward.affordable,
        }
        if reward.options:
            parts["r_option"] = sum(reward.options) / len(reward.options)
        assert (reward.score, parts) == (case["reward"], case["parts"])
        assert bool(reward.shortfall) == (case["reward"] < 1)


@pytest.mark.slow
def test_without_nouns_the_recorded_wins_and_the_tasks_are_the_same(env, tagged, purchases):
    scores = [(reward_for(env, case).score, case["reward"]) for case in purchases]
    assert [ours == 1 for ours, _ in scores] == [theirs == 1 for _, theirs in scores]
    assert sum(ours != theirs for ours, theirs in scores) == 11
    assert env.shop.tasks == tagged.shop.tasks


@pytest.mark.slow
def test_how_often_the_nouns_decide_whether_another_product_wins(env, tagged):
    plain, has, verdicts, by_product = env.shop.judge, cache(has_attribute), Counter(), {}
    for goal in env.shop.goals.values():
        by_product.setdefault(goal.product, []).append(goal)
    for wanted, goals in by_product.items():
        bare = Goal(wanted, (), goals[0].price_cap)
        for other in (each for each in env.shop.products.values() if each is not wanted):
            if other.price > bare.price_cap or not all(
                has(other, each) for each in wanted.asked_attributes
            ):
                continue
            wins = tuple(
                j.reward(bare, other, 0, ()).score == 1 for j in (plain, tagged.shop.judge)
            )
            if any(wins):
                fitting = sum(all(plain.reward(g, other, 0, other.groups).options) for g in goals)
                verdicts[wins] += fitting
    assert verdicts == {(True, True): 2671, (False, True): 126, (True, False): 8}


def test_the_colours_are_the_originals(data):
    assert stored(data / "colors.json") == COLOURS


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("x-large", "('size', 'X-Large')", True),  # the words of one are among the other's
        ("large", "('size', 'xx-large')", True),
        ("café noir", "caf noir x", True),  # Latin-1 letters are dropped, not replaced
        ("naïve", "nave", True),
        ("abcdefg", "abcdefx", True),  # 12/14 rounds to 86
        ("a" * 23 + "bbbb", "a" * 23 + "cccc", False),  # 46/54 is 85.2, which rounds to 85
        ("", "", False),
    ],
)
def test_similarity_is_thefuzzs(first, second, expected):
    assert similar(first, second) is expected


def test_every_goal_is_kept_or_counted(env):
    assert sorted(env.remarks()) == [
        "Left out 458 goals: even the right product and options do not score 1.",
        "Left out 47 goals: the wording repeats another goal's.",
        "Left out 560 goals: over the limit of env.held_out_per_product.",
    ]
    assert len(env.shop.goals) == 6910 - 458 - 47 - 560


def test_the_splits_share_no_product_and_no_wording(env):
    splits, goals = {split: env.tasks(split) for split in SPLITS}, env.shop.goals
    check_splits(splits)
    products = [Counter(goals[task.id].product for task in tasks) for tasks in splits.values()]
    assert [(len(each), each.total()) for each in products] == [(288, 5158), (29, 153), (90, 534)]
    assert not any(first.keys() & second.keys() for first, second in combinations(products, 2))
    assert len({goal.wording for goal in goals.values()}) == len(goals)
    assert [max(each.values()) for each in products] == [558, 20, 20]
    for tasks in splits.values():
        families = Counter(task.family for task in tasks)
        assert families.keys() == {"beauty", "electronics", "fashion", "garden", "grocery"}
        assert min(families.values()) >= 3


def test_how_often_a_sequence_repeats_a_product(env):
    def distinct(sequences):
        return Counter(len({task.id.split("/")[0] for task in each}) for each in sequences)

    drawn = training_sequences(env.tasks("train"), 1000, 3, (0,))
    held_out = held_out_sequences(env.tasks("test"), 128, 3, (0,), reuse=False)
    assert distinct(drawn) == {3: 849, 2: 144, 1: 7}
    assert distinct(held_out) == {3: 96, 2: 28, 1: 4}


def test_fewer_products_change_no_price_no_cap_and_no_split(env, data):
    fewer = shop_at(data / ITEMS, products=200, held_out_per_product=1)
    assert len(fewer.shop.products) == 200
    for split in SPLITS:
        assert fewer.tasks(split) and all(task in env.tasks(split) for task in fewer.tasks(split))
    assert len({task.id[:10] for task in fewer.tasks("test")}) == len(fewer.tasks("test"))
    for name, goal in fewer.shop.goals.items():
        same = env.shop.goals[name]
        assert (goal.text, goal.product.price) == (same.text, same.product.price)
        assert goal.product.amounts[0] <= goal.product.price <= goal.product.amounts[-1]


@pytest.mark.slow
def test_the_expert_wins_every_goal(env):
    turns = Counter()
    for task in (task for split in SPLITS for task in env.tasks(split)):
        env.reset(task)
        turns[expert_finishes(env, 12)] += 1
    assert turns.keys() == {3, 4, 5, 6} and turns.total() == 5845


@given(st.integers(0, 533), st.lists(st.integers(0, 99), max_size=8), st.text(max_size=20))
def test_the_expert_wins_from_any_page(env, number, clicks, query):
    env.reset(env.tasks("test")[number])
    for action in (query, f"search[{query}]", env.expert()):
        env.step(action)
    for click in clicks:
        offered = [label for label in env._visit.labels if label != "buy now"]
        env.step(f"click[{offered[click % len(offered)]}]" if offered else "search[men]")
    assert expert_finishes(env, 20)


def test_play_wins_by_default_and_doing_nothing_scores_nothing(data):
    assert [each.won for each in skillrise.play("webshop", data=data)] == [True] * 12
    idle = skillrise.play("webshop", "idle", data=data, episodes=2)
    assert [(each.ending, each.score, len(each.actions)) for each in idle] == [
        ("out of turns", 0, 12)
    ] * 2


def test_entries_in_the_originals_wording_map_to_our_goals(env, purchases):
    mapped = 0
    for entry in (case["goal"] for case in purchases):
        if (name := recorded_goal(env, entry).id) in env.shop.goals:
            mapped += 1
            assert env.listed_id(entry) == env.listed_id({"id": name}) == name
        else:
            with pytest.raises(ValueError, match="its goal was left out: "):
                env.listed_id(entry)
    assert 200 < mapped < 300
    with pytest.raises(ValueError, match="no product B0"):
        env.listed_id({"asin": "B0", "instruction_text": "Find me tea"})
    with pytest.raises(ValueError, match="no goal with that wording"):
        env.listed_id({**entry, "instruction_text": "Find me tea"})


@pytest.mark.slow
def test_a_run_completes_its_update_and_its_evaluation(data, tmp_path):
    settings = {
        "env": {"name": "webshop", "data": data, "max_turns": 2, "workers": 2},
        "agent.max_prompt_tokens": 800,
        "learner.entropy_bonus": 0.001,
        "warm_start": {"steps": 1, "batch_calls": 1},
        "train": {"steps": 1, "groups": 1, "trials": 2, "tasks": 2, "validate_every": 0},
        "eval.sequences": 1,
    }
    run = skillrise.train(SMOKE, tmp_path, settings)
    (row,) = metrics(run, "train")
    assert (row["calls"], row["crashed_trials"]) == (10, 0) and row["grad_norm"] > 0
    result = skillrise.evaluate(run, baselines=False)
    assert [(row.headline.value, row.crashed) for row in result.rows] == [(0, 0)] * 2


def item(asin, name="Red Mug", pricing="$12.50", **options):
    """With the fields of the official files, of which most are not read."""
    groups = {
        group: values and [{"is_selected": False, "url": None, "value": each} for each in values]
        for group, values in options.items()
    }
    return {
        "name": name,
        "product_information": {"Weight": "1 pound"},
        "brand": "",
        "full_description": "",
        "pricing": pricing,
        "list_price": "",
        "images": [],
        "product_category": "Home \u203a Kitchen \u203a Cups",
        "average_rating": "",
        "small_description": "Dishwasher safe",
        "customization_options": groups or "",
        "asin": asin,
        "category": "garden",
        "query": " Mugs ",
    }


def write_shop(folder, items, names=(ITEMS, ATTRIBUTES)):
    labels = {
        each["asin"]: {
            "attributes": ["dishwasher safe"],
            "instruction": f"Find me mugs like {each['asin']}",
            "instruction_attributes": ["dishwasher safe"],
        }
        for each in items
    }
    for name, content in zip(names, (items, labels), strict=True):
        (folder / name).write_text(json.dumps(content, indent=1))
    return folder


def test_the_full_catalogue_is_read_only_as_far_as_needed(tmp_path):
    items = [
        item("A", pricing="$1,200.00", Size=["S/M "], Color=None),
        item("nan"),
        item("A"),
        item("ELEVENCHARS"),
        item("B", pricing="$9.50 - $12.00$3.00"),
        item("C", pricing=None),
        item("D"),
    ]
    write_shop(tmp_path, items, ("items_shuffle.json", "items_ins_v2.json"))
    file = tmp_path / "items_shuffle.json"
    file.write_text(file.read_text()[:-50])
    shop = shop_at(tmp_path, products=6).shop
    tags = {asin: product.price_tag for asin, product in shop.products.items()}
    assert tags == {"A": "$1200.0", "B": "$9.5 to $12.0", "C": "$100.0"}
    assert shop.goals["A/s | m"].text == "Find me mugs like A with size: s | m"
    assert shop.goals["C"].price_cap in (120, 130, 140)
    with pytest.raises(skillrise.InputError, match=r"items_shuffle\.json, record 7: not a JSON"):
        shop_at(tmp_path)


def test_a_purchase_worked_by_hand(tmp_path):
    items = [item("A", color=["Red", "Blue"], size=["S", "Tall/"]), item("B", "Red Cup", "$90")]
    env = shop_at(write_shop(tmp_path, items))

    def ending(*clicks):
        env.reset(Task("A/red/tall | "))
        for action in ("Search[red]", *(f"click[{label}]" for label in clicks)):
            assert not env.step(action).done
        outcome = env.step("click[Buy Now]")
        return outcome.won, outcome.score, outcome.reason

    assert ending("a", "blue", "red", "tall |", "features", "< prev") == (True, 1, "")
    assert ending("a", "red", "blue", "tall |") == (False, 3 / 4, "wrong option")
    assert ending("a", "red", "tall |", "< prev", "a") == (False, 2 / 4, "wrong option")
    assert ending("b") == (False, 1 / 4, "wrong option")
    assert {task.difficulty for split in SPLITS for task in env.tasks(split)} == {1, 3}
    env.reset(Task("B"))
    assert "Page 1 (Total results: 0)" in env.step("search[zebra]").text


def test_the_hint_says_what_each_page_offers(tmp_path):
    env = shop_at(write_shop(tmp_path, [item("A", color=["red"])]))
    actions = ("search[mug]", "click[a]", "click[reviews]")
    seen = [env.reset(Task("A/red")), *map(env.step, actions)]
    clicks = [re.findall(r"click\[(.*?)\]", each.hint) for each in seen]
    back = ["back to search", "< prev"]
    assert clicks == [
        [],
        ["back to search", "next >", "PRODUCT ID"],
        [*back, "description", "features", "reviews", "buy now", "OPTION VALUE"],
        back,
    ]
    assert all("search[WORDS]" in each.hint and each.actions is None for each in seen)


def test_colours_beside_the_products_replace_ours(tmp_path):
    write_shop(tmp_path, [item("A", color=["black2626", "red"])])
    assert list(shop_at(tmp_path).shop.goals) == ["A/red"]
    (tmp_path / "colors.json").write_text('["red"]')
    assert (
        shop_at(tmp_path).shop.judge == Judge(("red",)) and len(shop_at(tmp_path).shop.goals) == 2
    )


def test_goals_that_clicks_or_search_cannot_reach_are_left_out(tmp_path):
    # Both of the first product's groups have a "small", and a click sets only the later one.
    items = [item("TWO", lid=["small", "wide"], size=["small", "tall"])]
    env = shop_at(write_shop(tmp_path, items + [item(f"N{n}") for n in range(52)]))
    assert sorted(env.remarks()) == [
        "Left out 1 goal: even the right product and options do not score 1.",
        "Left out 5 goals: search does not reach the product in 12 turns.",
    ]
    env.reset(Task("N49"))
    assert expert_finishes(env, 12) == 7  # four of them turn pages


def test_bad_data_is_an_error_with_the_fix(tmp_path, no_model):
    def refused(match):
        with pytest.raises(skillrise.InputError, match=match):
            skillrise.play("webshop", data=tmp_path)

    refused(r"no items_shuffle_1000\.json under .*skillrise data webshop")
    (tmp_path / ITEMS).write_text("[]")
    refused(r"no items_ins_v2_1000\.json beside")
    write_shop(tmp_path, [])
    refused("holds no text to search")
    write_shop(tmp_path, [item("A"), {"asin": "B"}])
    refused(r'record 2: no "product_category"\. Give products in the format')
    write_shop(tmp_path, [item("A", name=7)])
    refused("record 1: TypeError: 7 is not text")
    write_shop(tmp_path, [item("A", **dict.fromkeys("abcdefg", tuple("0123456789")))])
    refused("over 2,000,000 goals")
    write_shop(tmp_path, [item("A")])
    (tmp_path / ATTRIBUTES).write_text("{}")
    refused("gives no goal for the products")
    (tmp_path / ATTRIBUTES).write_text("<html>Quota exceeded</html>")
    refused(r"items_ins_v2_1000\.json: not valid JSON.*Fetch it again")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["webshop", "webshop-short"])
def test_the_shipped_configs_fit_the_data(data, name):
    small = {"model.name": "tiny:llama", "scale.engine": "local"}
    skillrise.check(ROOT / "examples" / f"{name}.toml", {"env.data": data} | small)


def test_the_teacher_beats_buying_the_first_result_also_after_a_wrong_turn(env):
    def score(task, opening):
        env.reset(task)
        for action in opening:
            outcome = env.step(action)
        for _ in range(8):
            if (outcome := env.step(env.demonstrate(""))).done:
                return outcome.score
        raise AssertionError(f"{task.id}: nothing was bought")

    def first_result(task):
        page = env.step(f"search[{env.reset(task).goal}]").text
        env.step(f"click[{page.split('Next > [SEP] ')[1].split()[0]}]")
        return env.step("click[buy now]").score

    tasks = env.tasks("train")[::150]
    taught = [score(task, []) for task in tasks]
    assert taught == [score(task, ["click[buy now]", "search[zzzzqq]"]) for task in tasks]
    assert sum(taught) > sum(map(first_result, tasks)) + 0.1 * len(tasks)
