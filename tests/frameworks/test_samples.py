"""The samples in the docs that need a framework."""

import pytest
from support.reader import follow
from support.samples import PAGES


def programs_of(page):
    return [block for block in PAGES[page] if block.needs_a_framework]


@pytest.mark.parametrize("page", [page for page in PAGES if programs_of(page)])
def test_the_page_can_be_followed(page, gpu_daemon, tmp_path):
    follow(programs_of(page), tmp_path, gpu_daemon)
