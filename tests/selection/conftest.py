from estimators.conftest import host_name, make

__all__ = ["host_name", "make"]
