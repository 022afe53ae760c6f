MOOR_REQUIRE_MODULE([UMAD], [libibumad], [libibumad-dev])
