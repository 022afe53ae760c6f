MOOR_REQUIRE_MODULE([PMIX], [pmix], [libpmix-dev])
