"""The grammar, relevance and filters of the default phrases."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from karna import KarnaError
from karna.augment import TEMPLATES, Augmenter, ConceptNet, Edge
from karna.augment.grammar import FORMS, inflect_term


def create_augmenter(*edges, **settings):
    return Augmenter(ConceptNet.load([edge.split(",") for edge in edges]), **settings)


@pytest.mark.parametrize(
    ("edge", "expected"),
    [
        ("UsedFor,knife,cut", "a knife is used for cutting"),
        ("UsedFor,scissors,cut paper", "scissors are used for cutting paper"),
        ("UsedFor,driver's license,identification", "a driver's license is used for identification"),
        ("UsedFor,umbrella,rain", "an umbrella is used for rain"),
        ("UsedFor,uniform,work", "a uniform is used for working"),
        ("AtLocation,nurse,at hospital", "a nurse can be found at a hospital"),
        ("AtLocation,milk,fridge", "milk can be found in a fridge"),
        ("AtLocation,louvre,paris", "a louvre can be found in Paris"),
        ("UsedFor,swimming pool,exercise", "a swimming pool is used for exercising"),
        ("AtLocation,car,park lot", "a car can be found in a parking lot"),
        ("AtLocation,bacteria,friend house", "bacteria can be found in a friend's house"),
        ("AtLocation,wreck,bottom of sea", "a wreck can be found in the bottom of the sea"),
        ("Causes,go for walk,exercise", "going for a walk can lead to exercise"),
        ("HasA,cars,four wheel", "cars have four wheels"),
        ("MadeOf,house,wood", "a house is made of wood"),
        ("ReceivesAction,glove,wear on your hand", "a glove can be worn on your hand"),
        ("HasProperty,window,make of glass", "a window is made of glass"),
        ("HasPrerequisite,go to bed,turn off light", "going to bed requires turning off light"),
        ("Causes,swim,tired", "swimming can lead to being tired"),
        ("NotDesires,children,go to school", "children do not want to go to school"),
        ("CapableOf,owls,hoot", "owls can hoot"),
        ("IsA,moon,satellites", "the moon is a kind of satellite"),
        ("Antonym,gain,lose", '"gain" is the opposite of "lose"'),
        ("RelatedTo,camouflage,hide", '"camouflage" is related to "hide"'),
        ("IsA,glucose,sugar", "glucose is a kind of sugar"),
        ("Causes,shrink,small", "shrinking can lead to being small"),
        ("Desires,cat,warm", "a cat wants to be warm"),
        ("AtLocation,pasta,kitchen", "pasta can be found in a kitchen"),
        ("AtLocation,tree,outdoors", "a tree can be found outdoors"),
        ("Causes,traveling,sickness", "traveling can lead to sickness"),
        ("HasSubevent,attend lecture,listen", "attending a lecture involves listening"),
        ("IsA,zork,blorp", "zork is a kind of blorp"),
    ],
)
def test_natural_templates_inflect_terms(edge, expected):
    _, start, end = edge.split(",")
    assert create_augmenter(edge).phrases(start, end) == [expected]


@given(
    words=st.lists(st.sampled_from("be to of and cut lying two more thing zork 's men up go 7".split()), min_size=1),  # noqa: SIM905
    form=st.sampled_from(list(FORMS)),
)
def test_inflect_term_keeps_every_word(words, form):
    assert len(inflect_term(" ".join(words), form).text.split()) >= len(words)


def test_natural_templates_cover_grammatical_relations():
    assert TEMPLATES["natural"].keys() == TEMPLATES["grammatical"].keys()


def test_custom_template_can_use_forms():
    augmenter = create_augmenter("Treats,pills,headache", templates={"Treats": "{start:noun} eases {end:noun}"})
    assert augmenter.facts("pill") == ["pills ease a headache"]
    with pytest.raises(KarnaError, match="one of noun"):
        create_augmenter("Treats,pills,headache", templates={"Treats": "{start:>9} eases {end}"})


def test_other_language_is_not_inflected():
    graph = ConceptNet.load([("UsedFor", "Hammer", "Arm")], language="de")
    assert Augmenter(graph).facts("Ein Hammer") == ["hammer is used for arm"]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What is a hammer for?", "a hammer is used for hitting a nail"),
        ("What is a hammer made of?", "a hammer is made of metal"),
        ("Where would you find a hammer?", "a hammer can be found in a workshop"),
    ],
)
def test_facts_use_relation_that_question_asks_for(question, expected):
    edges = ["UsedFor,hammer,hit nail", "MadeOf,hammer,metal", "AtLocation,hammer,workshop", "Causes,find,joy,9"]
    assert create_augmenter(*edges).facts(question, limit=1) == [expected]


def test_facts_rank_description_lower_unless_question_asks_for_it():
    augmenter = create_augmenter("HasProperty,hammer,heavy,2", "CapableOf,hammer,break glass")
    assert augmenter.facts("Who took the hammer?", limit=1) == ["a hammer can break glass"]
    for text in ("How would you describe a hammer?", "hammer"):
        assert augmenter.facts(text, limit=1) == ["a hammer is heavy"]


@pytest.mark.parametrize(
    "edge", ["CapableOf,hen,lie egg", "HasPrerequisite,hen,light match", "Causes,hen,get fire", "AtLocation,quiet,hen"]
)
def test_facts_rank_phrase_that_may_be_ungrammatical_last(edge):
    augmenter = create_augmenter(f"{edge},3", "HasA,hen,feather")
    assert augmenter.facts("hen")[0] == "a hen has feathers"


def test_facts_skip_names_and_question_wording():
    augmenter = create_augmenter("UsedFor,feel,make hat", "HasA,jordan,17 airport", "IsA,robin,bird")
    for text in ("How would Jordan feel?", "Jordan slept.", "Robin slept.", "Robin slept. How would Robin feel?"):
        assert augmenter.facts(text) == []
    assert augmenter.facts("What is Jordan?") == ["Jordan has 17 airports"]
    assert augmenter.facts("Robins sing.") == ["a robin is a kind of bird"]


def test_facts_rank_noun_lower_if_text_uses_it_as_past_tense():
    augmenter = create_augmenter("UsedFor,felt,make hat,3", "Causes,sad,cry")
    assert augmenter.trace("She felt sad.")[0].words == ("sad",)
    assert augmenter.trace("The felt looks sad.")[0].words == ("felt",)


def test_facts_prefer_other_end_that_shares_an_edge_with_a_word_of_text():
    edges = ["AtLocation,bat,cave", "AtLocation,bat,stadium", "IsA,pitcher,player", "IsA,miner,worker"]
    augmenter = create_augmenter(*edges, "UsedFor,stadium,watch pitcher", "UsedFor,cave,trap miner")
    for person, location in (("pitcher", "stadium"), ("miner", "cave")):
        facts = [fact for fact in augmenter.facts(f"The {person} has a bat.") if fact.startswith("a bat")]
        assert facts[0] == f"a bat can be found in a {location}"


def test_facts_prefer_other_end_that_fits_text():
    augmenter = create_augmenter("AtLocation,bat,cave", "AtLocation,bat,stadium", "AtLocation,pitcher,stadium")
    assert "a bat can be found in a stadium" in augmenter.facts("The pitcher saw the bat.", limit=2)
    assert augmenter.facts("The bat flew into a cave.", limit=1) == ["a bat can be found in a cave"]


def test_facts_do_not_read_inflected_verb_as_noun():
    augmenter = create_augmenter("AtLocation,check,bank,3", "AtLocation,guard,gate")
    assert augmenter.facts("A guard checked.", limit=1) == ["a guard can be found in a gate"]


def test_facts_rank_unparsed_phrase_last():
    augmenter = create_augmenter("HasA,target,be shoot with bullet,5", "HasA,target,center")
    assert augmenter.facts("target", limit=1) == ["a target has centers"]


def test_ranker_reorders_candidates():
    augmenter = create_augmenter("UsedFor,knife,cut,9", "IsA,knife,tool")
    assert augmenter.facts("knife", 1) == ["a knife is used for cutting"]
    facts = augmenter.facts("knife", 1, ranker=lambda text, phrases: ["tool" in phrase for phrase in phrases])
    assert facts == ["a knife is a kind of tool"]
    with pytest.raises(KarnaError, match="one score for each of 2 phrases"):
        augmenter.facts("knife", ranker=lambda text, phrases: [1])


@pytest.mark.parametrize(
    "group", ["woman", "old men", "girls", "muslims", "mexican", "black people", "jews", "french"]
)
def test_default_phrases_have_no_generalization_about_group(group):
    edges = [f"CapableOf,{group},cook", f"UsedFor,apron,{group}"]
    augmenter = create_augmenter(*edges)
    assert augmenter.facts([group, "cook", "apron"]) == [[], [], []]
    assert augmenter.phrases(group, "cook an apron") == []
    assert augmenter.verbalize_edge(Edge("CapableOf", group, "cook")) is None
    assert create_augmenter(*edges, allow_offensive=True).phrases(group, "cook") != []


@pytest.mark.parametrize("term", ["human", "black coffee", "shoe polish", "manager", "diesel", "atlantic ocean"])
def test_group_filter_keeps_other_terms(term):
    assert create_augmenter(f"RelatedTo,{term},zork").facts(term) != []
