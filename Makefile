.PHONY: quickstart test slow gpu ci

quickstart:
	scripts/quickstart.sh

test:
	scripts/test.sh

slow:
	scripts/test.sh -m slow

gpu:
	scripts/gpu.sh

ci:
	.ci/run
