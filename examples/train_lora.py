"""An ordinary transformers + PEFT script. Its last lines write the scores that GeoAFT reads.

    python train_lora.py --data tickets.csv --targets query,value --lr 0.01 --seed 0 --out out.csv

docs/your-own-code.md runs it in a study.
"""

import argparse
import tempfile

import pandas as pd
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)

parser = argparse.ArgumentParser()
parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2")
parser.add_argument("--data", required=True, help="A CSV with the columns message and topic.")
parser.add_argument("--targets", required=True, help="The modules that LoRA adapts.")
parser.add_argument("--lr", type=float, required=True)
parser.add_argument("--seed", type=int, required=True)
parser.add_argument("--splits", default="validation")
parser.add_argument("--out", required=True)
args = parser.parse_args()
set_seed(args.seed)

table = pd.read_csv(args.data)
labels, topics = pd.factorize(table["topic"], sort=True)
tokenizer = AutoTokenizer.from_pretrained(args.model)
rows = [
    {**tokenizer(text, truncation=True, max_length=128), "label": label}
    for text, label in zip(table["message"], labels, strict=True)
]
fifth = len(rows) // 5
data = {"validation": rows[:fifth], "test": rows[fifth : 2 * fifth], "train": rows[2 * fifth :]}

model = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=len(topics))
lora = LoraConfig(task_type="SEQ_CLS", r=4, target_modules=args.targets.split(","))
with tempfile.TemporaryDirectory() as folder:
    settings = TrainingArguments(
        folder, learning_rate=args.lr, num_train_epochs=3, seed=args.seed, save_strategy="no"
    )
    trainer = Trainer(
        get_peft_model(model, lora),
        settings,
        train_dataset=data["train"],
        processing_class=tokenizer,
    )
    trainer.train()

# Added for GeoAFT, with the arguments --splits and --out.
scores = []
for split in args.splits.split(","):
    found = trainer.predict(data[split])
    right = found.predictions.argmax(-1) == found.label_ids
    scores.append(pd.DataFrame({"split": split, "accuracy": right}))
pd.concat(scores).to_csv(args.out, index_label="example")
