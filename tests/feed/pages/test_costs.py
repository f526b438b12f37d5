import csv

USED = {"input_tokens": 1200, "output_tokens": 30}


def section(words, heading):
    return words.partition(f"Cost by {heading} ")[2].partition(" Cost by ")[0]


def test_a_turn_shows_who_used_which_model_and_the_chat_shows_none_of_it(world, boss):
    turn = world.ask(agent="narrated")
    turn.send("subagent.spawned", subagent="s", task="Price each host")
    turn.send("usage", model="<i>large</i>", cost=1.5, **USED)
    turn.send("usage", model="small", subagent="s", **USED)
    world.wait(3)
    turn.send("subagent.finished", subagent="s", ok=True)
    turn.answer()
    words = boss.read(f"/turns/{world.row(turn).pk}")
    assert "Cost $1.50 + unpriced" in words
    assert "The agent $1.50 <i>large</i> 1,200 tokens in, 30 out" in words
    assert "Price each host Unpriced small 1,200 tokens in, 30 out" in words
    assert "Narration Unpriced utility" in words
    assert "$1.50 + unpriced" in boss.read("/history")
    assert not any(word in str(turn.calls("create", "edit")) for word in ("$", "large"))


def test_insights_split_the_cost_and_keep_to_the_viewers_grants(world, boss, visitor):
    mine, other = (
        world.ask(fields={"sender": "1", "sender_name": "Ann"}),
        world.ask(agent="ops", fields={"sender": "2"}),
    )
    mine.send("usage", model="small", cost=0.002, **USED)
    other.send("usage", model="large", cost=2, **USED)
    world.send({"type": "usage", "job": "Digest", "model": "large", "cost": 4, **USED})
    words = boss.read("/insights")
    assert section(words, "day").startswith("$6.00 since")
    assert section(words, "model") == "large $6.00 2,400 tokens in, 60 out small $0.0020 1,200 tokens in, 30 out"
    assert section(words, "agent").startswith("ops $2.00 1,200 tokens in, 30 out main")
    assert section(words, "channel").count("tokens in") == 2
    assert section(words, "person").startswith("2 $2.00 Discord 1,200 tokens in, 30 out Ann $0.0020")
    assert section(words, "job") == "Digest $4.00 1,200 tokens in, 30 out"
    limited = visitor(channel=mine.channel).read("/insights")
    assert section(limited, "day").startswith("$0.0020 since")
    assert not any(word in limited for word in ("large", "ops", "Digest"))
    assert "Cost by" not in visitor("nobody").read("/insights")


def test_a_period_with_only_unpriced_calls_is_not_free(world, boss):
    world.ask().send("usage", model="our-own", **USED)
    assert section(boss.read("/insights"), "day").startswith("Unpriced since")


def test_channels_of_one_name_are_told_apart(world, boss):
    for key, cost in (("1", 2), ("2", 1)):
        turn = world.ask(fields={"chat": {"platform": "irc", "channel": key, "name": "#general"}})
        turn.send("usage", model="large", cost=cost, **USED)
    words = section(boss.read("/insights"), "channel")
    assert "#general (Irc 1) $2.00" in words and "#general (Irc 2) $1.00" in words


def test_the_export_says_when_a_cost_leaves_calls_out(world, boss):
    turn = world.ask()
    turn.send("usage", model="large", cost=2, **USED)
    turn.send("usage", model="our-own", **USED)
    [row] = csv.DictReader(boss.get("/history.csv").text.splitlines())
    assert (row["cost"], row["unpriced_calls"]) == ("2.0", "1")
