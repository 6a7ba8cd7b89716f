"""Where each registered data set comes from, who made it, and on what terms."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Pinned:
    path: str
    """Within the data folder."""
    url: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Entry:
    title: str
    credit: str
    citation: str
    licence: str
    files: tuple[Pinned, ...] = ()


def _on_github(
    name: str, repository: str, commit: str, *files: tuple[str, str]
) -> tuple[Pinned, ...]:
    """Files at one commit, each given as its path in the repository and its SHA-256."""
    root = f"https://raw.githubusercontent.com/{repository}/{commit}"
    return tuple(
        Pinned(f"{name}/{path.rpartition('/')[2]}", f"{root}/{path}", sha256)
        for path, sha256 in files
    )


_DIGITS = Entry(
    title="Handwritten digits",
    credit="E. Alpaydin and C. Kaynak, through the UCI repository and scikit-learn",
    citation="Alpaydin and Kaynak (1998), Optical Recognition of Handwritten Digits, UCI",
    licence="CC BY 4.0",
)

CATALOGUE = {
    "banking77": Entry(
        title="Banking77",
        credit="Casanueva, Temčinas, Gerz, Henderson and Vulić at PolyAI",
        citation="Casanueva et al. (2020), Efficient Intent Detection with Dual Sentence "
        "Encoders, NLP for ConvAI",
        licence="CC BY 4.0",
        files=_on_github(
            "banking77",
            "PolyAI-LDN/task-specific-datasets",
            "57ec275d8078af65b7731c2a98be812d844a6d6b",
            (
                "banking_data/train.csv",
                "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
            ),
            (
                "banking_data/test.csv",
                "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
            ),
        ),
    ),
    "clinc150": Entry(
        title="CLINC150",
        credit="Stefan Larson and others at Clinc, with domains from Evan Peterson",
        citation="Larson et al. (2019), An Evaluation Dataset for Intent Classification and "
        "Out-of-Scope Prediction, EMNLP-IJCNLP",
        licence="CC BY 3.0",
        files=_on_github(
            "clinc150",
            "clinc/oos-eval",
            "828f8093932c8fe6ca7936c3d2e52903b1c523de",
            (
                "data/data_full.json",
                "36923c3705a59e08fe9c3883d8bc2dd966ef93e22cb78ac41171782a698d56e0",
            ),
            (
                "data/domains.json",
                "b947b579d3b8e74b06f93b01083d8efaff2888b43a3e362533bd88a6e1211b3a",
            ),
        ),
    ),
    "cranfield": Entry(
        title="Cranfield",
        credit="Cleverdon, Mills and Keen at Cranfield, in Oussama Ben Khiroun's TREC format",
        citation="Cleverdon (1967), The Cranfield Tests on Index Language Devices, Aslib "
        "Proceedings",
        licence="No stated licence; the University of Glasgow offers it for research",
        files=_on_github(
            "cranfield",
            "oussbenk/cranfield-trec-dataset",
            "1208e6edfb6cb2527b2c44398d3d8fefd3249144",
            (
                "cran.all.1400.xml",
                "369eb64e59d855b62463832f1338f471cede578571ee7fb33e3592a2a138ff47",
            ),
            ("cran.qry.xml", "b609a59e980857ba59d098f33433822a5c200bcf6836a320babf2b1a5e7545eb"),
            (
                "cranqrel.trec.txt",
                "98a13b4913d61a02690725aee7ac4f6a1979c13fc9088ad9b4a81be58b1a6f11",
            ),
        ),
    ),
    "digit_images": replace(_DIGITS, title="Handwritten digits, as images"),
    "digits": _DIGITS,
    "fashion_mnist": Entry(
        title="Fashion-MNIST (its 10,000 test images)",
        credit="Xiao, Rasul and Vollgraf at Zalando Research",
        citation="Xiao, Rasul and Vollgraf (2017), Fashion-MNIST, arXiv:1708.07747",
        licence="MIT, © 2017 Zalando SE",
        files=_on_github(
            "fashion_mnist",
            "zalandoresearch/fashion-mnist",
            "b2617bb6d3ffa2e429640350f613e3291e10b141",
            (
                "data/fashion/t10k-images-idx3-ubyte.gz",
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            ),
            (
                "data/fashion/t10k-labels-idx1-ubyte.gz",
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
            ),
        ),
    ),
    "mrpc": Entry(
        title="Microsoft Research Paraphrase Corpus",
        credit="Dolan, Brockett and Quirk at Microsoft Research, with GLUE's validation split",
        citation="Dolan and Brockett (2005), Automatically Constructing a Corpus of Sentential "
        "Paraphrases, IWP; Wang et al. (2019), GLUE, ICLR",
        licence="Non-commercial use only, under Microsoft Research's Shared Source licence; © "
        "Microsoft Corporation",
        files=_on_github(
            "mrpc",
            "MegEngine/Models",
            "78882f9cbaa037ad701f47d47bb80b66ad95ce87",
            (
                "official/nlp/bert/glue_data/MRPC/msr_paraphrase_train.txt",
                "60a9b09084528f0673eedee2b69cb941920f0b8cd0eeccefc464a98768457f89",
            ),
            (
                "official/nlp/bert/glue_data/MRPC/msr_paraphrase_test.txt",
                "a04e271090879aaba6423d65b94950c089298587d9c084bf9cd7439bd785f784",
            ),
            (
                "official/nlp/bert/glue_data/MRPC/dev_ids.tsv",
                "971d7767d81b997fd9060ade0ec23c4fc31cbb226a55d1bd4a1bac474eb81dc7",
            ),
        ),
    ),
    "omniglot": Entry(
        title="Omniglot (8 alphabets)",
        credit="Lake, Salakhutdinov, Tenenbaum and Gross",
        citation="Lake, Salakhutdinov and Tenenbaum (2015), Human-level concept learning through"
        " probabilistic program induction, Science",
        licence="MIT",
        files=_on_github(
            "omniglot",
            "brendenlake/omniglot",
            "057f034baf2ecb8530bc5710e5a23584d2a519cc",
            (
                "python/images_background_small1.zip",
                "f38eb80f801274ac2b4dff5b24289016bfaba4a7d5bb50deebf27104ad6cb8a4",
            ),
            (
                "python/images_background_small2.zip",
                "3ccaa407515a8778e5d0861875af38b17e418f301ad5bb3b5a6b65d901a41c7f",
            ),
        ),
    ),
    "wikitext2": Entry(
        title="WikiText-2 (its validation and test articles)",
        credit="Wikipedia's contributors, collected by Merity, Xiong, Bradbury and Socher",
        citation="Merity et al. (2017), Pointer Sentinel Mixture Models, ICLR",
        licence="CC BY-SA, as Wikipedia is",
        files=_on_github(
            "wikitext2",
            "pytorch/examples",
            "77f55b912142e11fcfdf5b530231fb9c52f181e8",
            (
                "word_language_model/data/wikitext-2/valid.txt",
                "f0737ed31fc1329026e95cb8b98e19c2a182c39c240ab909dc31abf2f8af58e8",
            ),
            (
                "word_language_model/data/wikitext-2/test.txt",
                "d790b833ef8cf03a90db7bf1271b7520b83c45ce07ba3c1a9699df81e239eca0",
            ),
        ),
    ),
    "wordnet_mammals": Entry(
        title="WordNet mammals",
        credit="Miller, Fellbaum and others at Princeton, in the file of Ganea, Bécigneul and "
        "Hofmann",
        citation="Miller (1995), WordNet, CACM; Nickel and Kiela (2017), Poincaré Embeddings, "
        "NeurIPS; Ganea et al. (2018), Hyperbolic Entailment Cones, ICML",
        licence="The WordNet licence, © Princeton University",
        files=_on_github(
            "wordnet_mammals",
            "dalab/hyperbolic_cones",
            "fbf1558e9f455b68f5a0069968341c3ce4b78390",
            (
                "data/maxn/mammal_closure.tsv",
                "7832dc959e67bf9a61786ec0b233e86fb8f8679bb166b1de703b9892975450eb",
            ),
        ),
    ),
}
