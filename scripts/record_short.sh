#!/usr/bin/env bash
# Record CIFAR at the short profile, most important first. The manual's page on CIFAR lists the steps.
#
#     scripts/record_short.sh CIFAR10_DIR CIFAR100_DIR [STEP ...]
set -euo pipefail
if [ $# -lt 2 ]; then
  echo "Usage: $0 CIFAR10_DIR CIFAR100_DIR [STEP ...]" >&2
  exit 2
fi
cifar10=$(realpath "$1") cifar100=$(realpath "$2")
shift 2
cd "$(dirname "$0")/.."
PATH="$PWD/.venv/bin:$PATH"

record() { # DATASET SEED CHAPTER [-p NAME VALUE ...]
  python -m bdlsparse.cli record "${@:3}" --dataset "$1" --seed "$2" --profile short -p data_dir "${!1}"
  python scripts/keep_networks.py "$1" "${!1}"
}

headline() { # DATASET SEED ROUNDS
  record "$1" "$2" random_masks -p levels "$3" -p chain_counts 5 -p rivals IPR
  record "$1" "$2" sampling_or_optimizing -p levels "$3" -p methods IPR -p random_methods 'RLM(F)' -p temperatures '[]'
}

whole_seed() { # DATASET
  for rounds in 4 7; do
    headline "$1" 0 "$rounds"
    record "$1" 0 random_masks -p levels "$rounds"
    record "$1" 0 mixing -p levels "$rounds" -p methods 'IPR,RLM(F)'
  done
}

python -m bdlsparse.cli cache --add networks
for step in ${@:-1 2 3 4 5}; do
  case $step in
    1) whole_seed cifar10 ;;
    2) headline cifar10 1 4 ;;
    3) whole_seed cifar100 ;;
    4)
      headline cifar10 2 4
      record cifar10 0 sampling_or_optimizing -p levels 4 -p methods IPR -p random_methods '[]' -p controls 'Full,IPR,RLM(F)'
      ;;
    5)
      record cifar10 0 random_masks -p methods 'RLM(IPR),RLM(F),RGM'
      record cifar10 0 sampling_or_optimizing
      record cifar10 0 mixing
      ;;
    *)
      echo "There is no step $step. Choose from 1 to 5." >&2
      exit 2
      ;;
  esac
done
