"""The settings under `[outputs]`."""

from typing import Literal

from pydantic import Field, PositiveInt, SecretStr

from recsys.core import columns as c
from recsys.core.settings.base import Section


class OutputSettings(Section):
    """The destinations of the lists. Paths are relative to the workspace."""

    files: list[str] = []
    database: SecretStr | None = None
    table_prefix: str = Field("recsys_", pattern=r"^\w{0,30}$")
    product_url: str | None = None  # with product columns in braces, if the catalogue has no links
    image_url: str | None = None  # the same, if it has only the images' paths
    email: str | None = None
    email_list: str = c.MAIN_LIST
    email_tool: Literal["klaviyo", "mailchimp"] | None = None
    email_tracking: dict[str, str] = {}  # parameters to add to each link
    shopify: str | None = None
    woocommerce: str | None = None
    audiences: list[str] = []
    audience_size: PositiveInt = 1000
