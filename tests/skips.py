"""`--forbid-skips`: a test that silently stops running, for want of some tool, fails the run."""

import pytest

# These files are not part of the repository, so no machine can be required to have them.
NO_REFERENCE_DATA = "needs AUTOGRAD_NN_REFERENCE_DATA"


def pytest_addoption(parser):
    parser.addoption(
        "--forbid-skips",
        action="store_true",
        help="fail if a test or a module is skipped, unless it needs the reference data",
    )


def unexpected_skips(config):
    # The reporter also has the skips of collection, and those of xdist's workers.
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not config.getoption("forbid_skips") or hasattr(config, "workerinput"):
        return []
    skips = ((report.nodeid, report.longrepr[-1]) for report in reporter.stats.get("skipped", []))
    return [f"{test} ({why})" for test, why in skips if why != f"Skipped: {NO_REFERENCE_DATA}"]


def pytest_sessionfinish(session):
    if unexpected_skips(session.config) and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    if skips := unexpected_skips(config):
        terminalreporter.section("FAILED: these were skipped under --forbid-skips", red=True)
        terminalreporter.line("\n".join(skips))
