TSAN_FOLDERS += tests/nfs/nlm
