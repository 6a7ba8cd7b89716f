"""A family joins the contract by its line in the registry."""

from geoaft.testing import FamilyContract
from tests.geometry.residuals import FAMILIES


class TestEveryFamily(FamilyContract):
    cases = FAMILIES
