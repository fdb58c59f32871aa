$(call test_program,tests/rpc/gss): TEST_LIBS += -lk5crypto
