"""The PTX reader on a file written by hand, so without NVIDIA's compiler."""

from support import functions, has, write

PTX = """.version 8.0
.target sm_90
.address_size 64

.visible .entry twice(.param .u64 address)
{
    .reg .b32 %r<3>;
    .reg .b64 %rd<2>;
    ld.param.u64 %rd1, [address];
    ld.global.u32 %r1, [%rd1];  // add.s32 in a comment is no instruction;
$again:
    add.s32 %r2, %r1, %r1;
    st.global.u32 [%rd1], %r2;
    ret;
}

.visible .entry nothing()
{
    ret;
}
"""


def test_instructions_are_counted_and_directives_labels_and_comments_are_not():
    rows = functions(write("k.ptx", PTX))
    has(rows["twice"], inst_count=5, ops_arithmetic=1, ops_control_flow=1)
    has(rows["nothing"], inst_count=1, ops_control_flow=1)
