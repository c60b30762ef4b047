.PHONY: quickstart test slow ci

quickstart:
	scripts/quickstart.sh

test:
	scripts/test.sh

slow:
	scripts/test.sh -m slow

ci:
	.ci/run
