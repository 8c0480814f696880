#!/bin/sh
# A torchrun that has missed sitecustomize.py starts its workers through this script, so that they import it.
# They run under torchrun's own Python, which may not be the first on PATH.
python=$(tr '\0' '\n' <"/proc/$PPID/cmdline" | head -n 1)
case ${python##*/} in
  python*) ;;
  # Some shell scripts read PYTHON_EXEC too.
  *) python=python3 ;;
esac
PYTHONPATH=${0%/*}${PYTHONPATH:+:$PYTHONPATH} exec "$python" "$@"
