# All that needs a GPU. docs/gpu.md says how to carry it to a machine with no network.

GPU_PYTHON = $(firstword $(wildcard $(VENV)/bin/python) python3)
WHEEL_PYTHON ?= 3.12
WHEEL_SGLANG ?= 1.0.1

# pip matches a manylinux tag exactly, so each one that these wheels have is named.
WHEEL_DOWNLOAD = $(GPU_PYTHON) -m pip download --quiet --dest wheels --only-binary=:all: \
	--python-version $(WHEEL_PYTHON) --implementation cp \
	$(foreach tag,2014 _2_17 _2_28 _2_34,--platform manylinux$(tag)_x86_64)

.PHONY: gpu wheels

gpu:
	@$(GPU_PYTHON) benchmarks/gpu.py $(GPU_FLAGS)

# What a machine that has torch and transformers still lacks: about 55 MB, most of it SGLang.
wheels:
	rm -f wheels/*.whl
	$(WHEEL_DOWNLOAD) msgspec simpy tomli-w tomlkit platformdirs unidiff boltons xopen \
		dill greenlet orjson pybase64 pydantic pyzmq setproctitle distro jiter sniffio
	$(WHEEL_DOWNLOAD) --no-deps openai==2.8.0 sglang==$(WHEEL_SGLANG)
