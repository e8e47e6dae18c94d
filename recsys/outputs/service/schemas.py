"""The service's request parameters and response schemas."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator

_MAX_ID_LENGTH = 700
_MAX_BASKET_SIZE = 50

IdString = Annotated[str, StringConstraints(min_length=1, max_length=_MAX_ID_LENGTH)]


class BaseQuery(BaseModel):
    """Common parameters. Unknown ones are rejected: a misspelt `customer_id` lifts restrictions."""

    model_config = ConfigDict(extra="forbid")

    customer_id: str = Field(
        "", max_length=_MAX_ID_LENGTH, description="Omit for an anonymous visitor."
    )
    k: int | None = Field(None, ge=1, le=500, description="The maximum number of items.")


class ListQuery(BaseQuery):
    value: IdString | None = Field(None, description="The column value, for a list with `per`.")


class ProductQuery(BaseQuery):
    product_id: IdString = Field(description="A product's id, or its parent's.")


class BasketQuery(BaseQuery):
    product_id: list[IdString] = Field(
        max_length=_MAX_BASKET_SIZE, description="Repeat for each product in the basket."
    )

    @field_validator("product_id", mode="before")
    @classmethod
    def _wrap_in_list(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]


class ListItem(BaseModel):
    rank: int
    product_id: str
    score: float
    reason: str
    reason_code: str
    is_repeat: int = Field(0, description="In a personal list, 1 for a repurchase.")
    anchor_product_id: str | None = Field(
        None, description="The viewed product that the list is based on."
    )
    trace_id: str = Field(description="To log with an impression or a click. `url` has it too.")
    name: str | None
    url: str | None
    image: str | None
    price: float | None
    currency: str | None


class Answer(BaseModel):
    as_of: str
    model_version: int
    list_name: str
    arm: str | None = Field(description="The customer's arm, during an experiment.")
    is_fallback: bool = Field(description="True if an unknown customer got the fallback list.")
    items: list[ListItem]


class ListInfo(BaseModel):
    name: str
    source: str
    k: int
    per: str | None
    values: list[str]
