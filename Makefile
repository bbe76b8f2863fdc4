# make && make install && make installcheck	plain PGXS; see docs/installing.md
# make dist					the zip for PGXN, of the last commit
# make demo | test | test-arm | distcheck | bench | lint | format	find or fetch what they need

EXTENSION = fannroute
EXTVERSION = $(shell sed -n "s/^default_version *= *'\(.*\)'/\1/p" $(EXTENSION).control)

PG_CONFIG ?= pg_config
PKG_CONFIG ?= pkg-config

DEVELOPMENT = demo test test-arm distcheck bench lint format
STANDALONE = dist require-clone $(DEVELOPMENT)

# The standalone targets must work on a machine that has no pg_config.
ifneq ($(filter-out $(STANDALONE),$(or $(MAKECMDGOALS),all)),)

SERVER := $(wordlist 1,2,$(shell $(PG_CONFIG) --version 2>/dev/null))
ifeq ($(filter 17% 18%,$(SERVER)),)
$(error $(if $(SERVER),$(PG_CONFIG) is for $(SERVER),there is no $(PG_CONFIG)): \
	install PostgreSQL 17 or 18 with its server headers, and set PG_CONFIG to its pg_config)
endif

# Debian has PGXS in one package, and the headers in another.
PGXS := $(shell $(PG_CONFIG) --pgxs)
ifneq ($(words $(wildcard $(PGXS) $(shell $(PG_CONFIG) --includedir-server)/postgres.h)),2)
$(error $(SERVER) has no server headers: \
	install them (on Debian, postgresql-server-dev-$(basename $(lastword $(SERVER)))))
endif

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

PG_CPPFLAGS = -Isrc -DFANN_VERSION='"$(EXTVERSION)"'
PG_CFLAGS = -g -fno-math-errno -fvisibility=hidden
SHLIB_LINK = -lm

# A directory with CRoaring's two release files, to compile in, hidden from
# other modules.  Without one, we link to the system's library.
CROARING ?= $(wildcard croaring)
ifneq ($(CROARING),)
OBJS += obj/roaring/roaring.o
PG_CPPFLAGS += -Iobj
else
# conda-forge's roaring.pc has a libdir that does not exist.
roaring = $(shell $(PKG_CONFIG) $(1) roaring 2>/dev/null)
ROARING_LIBDIR := $(firstword $(wildcard $(call roaring,--variable=libdir) \
	$(addsuffix /lib,$(call roaring,--variable=prefix))))
PG_CPPFLAGS += $(patsubst -I%,-isystem %,$(call roaring,--cflags))
SHLIB_LINK += $(foreach dir,$(ROARING_LIBDIR),-L$(dir) -Wl,-rpath,$(dir)) -lroaring
endif
PG_CPPFLAGS := $(PG_CPPFLAGS)

ifeq ($(SANITIZE),1)
PG_CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

# The JIT has nothing to inline here, and PGXS may name a clang that is absent.
override with_llvm = no

include $(PGXS)

# Last on the line, because PostgreSQL's CFLAGS and CPPFLAGS may both hold -O2.
OPTFLAGS ?= -O3

fail = { echo "$(1)" >&2; exit 1; }
CROARING_HINT = Put roaring.c and roaring.h from \
	https://github.com/RoaringBitmap/CRoaring/releases in $(or $(CROARING),croaring)/ \
	and run make again.

# Check what we build with, and start afresh, whenever that changes.
CONFIGURATION = $(strip $(SERVER) $(EXTVERSION) $(CROARING) $(PG_CFLAGS))
ifneq ($(CONFIGURATION),$(shell cat obj/configuration 2>/dev/null))
.PHONY: obj/configuration
endif
obj/configuration: $(addsuffix /roaring.h,$(CROARING))
	@rm -rf obj/configuration obj/roaring
	@mkdir -p obj/roaring
ifneq ($(CROARING),)
	@{ echo '#pragma GCC system_header'; cat $<; } >obj/roaring/roaring.h
endif
	@$(CC) --version >/dev/null 2>&1 || \
		$(call fail,There is no $(CC). Install it or name another C compiler with CC.)
	@echo '_Static_assert(ROARING_VERSION_MAJOR >= 4, "");' | \
		$(CC) $(CPPFLAGS) -include roaring/roaring.h -fsyntax-only -xc - 2>/dev/null || \
		$(call fail,CRoaring is missing or older than version 4. $(CROARING_HINT))
	@echo '$(CONFIGURATION)' >$@

obj/%.o: %.c obj/configuration
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) $(OPTFLAGS) -MMD -MP -c -o $@ $<

ifneq ($(CROARING),)
$(CROARING)/roaring.c $(CROARING)/roaring.h:
	@$(call fail,There is no $@. $(CROARING_HINT))

# CRoaring is not written for PostgreSQL's warnings.
obj/roaring/roaring.o: $(CROARING)/roaring.c obj/configuration
	$(CC) $(CFLAGS) $(OPTFLAGS) -DNDEBUG -w -c -o $@ $<
endif

# Only a warning, since a packager may build without pgvector.
install: mention-pgvector
mention-pgvector: all
	@test -e '$(datadir)/extension/vector.control' || \
		echo 'warning: $(SERVER) has no pgvector: install pgvector 0.8 or later too.' >&2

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

.PHONY: mention-pgvector units unitcheck show-cppflags
endif

# The zip lacks the tools and data that these need; see .gitattributes.
dist $(DEVELOPMENT): require-clone
require-clone:
	@test -d test/tools || { echo "make $(MAKECMDGOALS) needs a clone of the repository." \
		"Here, run make, make install and make installcheck." >&2; exit 1; }

dist:
	git archive --prefix=$(EXTENSION)-$(EXTVERSION)/ --output=$(EXTENSION)-$(EXTVERSION).zip HEAD

demo:
	@test/tools/with-postgres test/tools/with-server bench/demo/run

test:
	@test/tools/with-postgres test/tools/run-tests $(SUITES)

test-arm:
	@test/tools/with-postgres --bare test/tools/check-arm

distcheck:
	@test/tools/with-python test/requirements.txt python -m pytest test/package

bench:
	@test/tools/with-postgres test/tools/with-python bench/requirements.txt \
		python -m bench$(addprefix .,$(BENCH)) $(BENCH_ARGS)

lint:
	@test/tools/with-postgres --bare test/tools/lint $(LINTERS)

format:
	@test/tools/format

.PHONY: $(STANDALONE)
