# make && make install && make installcheck	plain PGXS, against PG_CONFIG
# make demo | test | test-arm | bench | lint | format	find or fetch what they need

EXTENSION = fannroute
EXTVERSION = $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" $(EXTENSION).control)

PG_CONFIG ?= pg_config
PKG_CONFIG ?= pkg-config

STANDALONE = demo test test-arm bench lint format

# The standalone targets must work on a machine that has no pg_config.
ifneq ($(filter-out $(STANDALONE),$(or $(MAKECMDGOALS),all)),)

MODULE_big = $(EXTENSION)
OBJS = $(patsubst %.c,obj/%.o,$(sort $(wildcard src/*.c src/*/*.c)))
DATA = $(wildcard sql/$(EXTENSION)--*.sql)
UNITS = $(patsubst %.c,obj/%,$(sort $(wildcard test/unit/test_*.c)))
EXTRA_CLEAN = obj

LOAD_EXTENSIONS = --load-extension=vector --load-extension=$(EXTENSION)
REGRESS ?= $(sort $(basename $(notdir $(filter-out $(DATA),$(wildcard sql/*.sql)))))
REGRESS_OPTS = $(LOAD_EXTENSIONS)
ISOLATION ?= $(sort $(basename $(notdir $(wildcard test/isolation/specs/*.spec))))
ISOLATION_OPTS = $(LOAD_EXTENSIONS) --inputdir=test/isolation --expecteddir=test/isolation

# conda-forge's roaring.pc has a libdir that does not exist.
roaring = $(shell $(PKG_CONFIG) $(1) roaring)
ROARING_LIBDIR := $(firstword $(wildcard $(call roaring,--variable=libdir) \
	$(addsuffix /lib,$(call roaring,--variable=prefix))))

PG_CPPFLAGS := -Isrc $(patsubst -I%,-isystem %,$(call roaring,--cflags)) \
	-DFANN_VERSION='"$(EXTVERSION)"'
PG_CFLAGS = -g -fno-math-errno -fvisibility=hidden
SHLIB_LINK = $(foreach dir,$(ROARING_LIBDIR),-L$(dir) -Wl,-rpath,$(dir)) -lroaring -lm

ifeq ($(SANITIZE),1)
PG_CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

# The JIT has nothing to inline here, and PGXS may name a clang that is absent.
override with_llvm = no

PGXS := $(shell $(PG_CONFIG) --pgxs)
ifeq ($(wildcard $(PGXS)),)
$(error $(PG_CONFIG) leads to no PGXS: install PostgreSQL's server headers, or set PG_CONFIG)
endif
include $(PGXS)

# Last on the line, because PostgreSQL's CFLAGS and CPPFLAGS may both hold -O2.
OPTFLAGS ?= -O3

obj/%.o: %.c Makefile $(EXTENSION).control
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) $(OPTFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJS:.o=.d) $(UNITS:=.d)

UNIT_LIBS = -L$(pkglibdir) -lpgcommon -lpgport -lm

$(UNITS): %: %.o $(filter obj/src/kernel/%,$(OBJS))
	$(CC) $(CFLAGS) $^ $(LDFLAGS) $(UNIT_LIBS) -o $@

units: $(UNITS)

unitcheck: units
	@for unit in $(UNITS); do echo "# $${unit##*/}"; $(EMULATOR) $$unit || exit; done

# For tools that must see the sources as the compiler does.
show-cppflags:
	@printf '%s\n' $(CPPFLAGS)

show-version:
	@echo $(EXTVERSION)

.PHONY: units unitcheck show-cppflags show-version
endif

demo:
	@test/tools/with-postgres test/tools/with-server bench/demo/run

test:
	@test/tools/with-postgres test/tools/run-tests $(SUITES)

test-arm:
	@test/tools/with-postgres --bare test/tools/check-arm

bench:
	@test/tools/with-postgres test/tools/with-python bench/requirements.txt \
		python -m bench$(addprefix .,$(BENCH)) $(BENCH_ARGS)

lint:
	@test/tools/with-postgres --bare test/tools/lint $(LINTERS)

format:
	@test/tools/format

.PHONY: $(STANDALONE)
