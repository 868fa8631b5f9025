import os

import pytest

from astrosplit.parallel.processes import interpreters


def test_work_is_done_elsewhere_and_a_failure_is_raised_here():
    with interpreters(1) as call:
        other = call(os.getpid)
        assert (other != os.getpid(), call(divmod, 7, 2)) == (True, (3, 1))
        with pytest.raises(ZeroDivisionError):
            call(divmod, 7, 0)
        assert call(divmod, 9, 2) == (4, 1)
    with pytest.raises(ProcessLookupError):
        os.kill(other, 0)
