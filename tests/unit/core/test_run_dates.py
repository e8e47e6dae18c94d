from datetime import date

import pytest

from recsys.core.run_dates import RunDates

PAST_DAY = date(2024, 1, 1)
TODAY = date(2024, 1, 9)


@pytest.mark.parametrize(
    ("dates", "data_cutoff", "effective_date", "is_before_live"),
    [
        (RunDates.from_request(None, TODAY), None, TODAY, False),
        (RunDates.from_request(PAST_DAY, TODAY), PAST_DAY, PAST_DAY, True),
        (RunDates.from_request(TODAY, TODAY), TODAY, TODAY, False),
        (RunDates.from_schedule(PAST_DAY, TODAY), PAST_DAY, TODAY, True),
        (RunDates.from_publication(PAST_DAY, TODAY), PAST_DAY, TODAY, False),
    ],
)
def test_run_dates_depend_on_trigger(dates, data_cutoff, effective_date, is_before_live):
    assert (dates.data_cutoff, dates.effective_date) == (data_cutoff, effective_date)
    assert dates.is_before(TODAY) == is_before_live
