//! Stand-ins for the methods of features that are off, so that the compiler's error names the
//! feature instead of saying that there is no such method.

#![allow(unnameable_types, reason = "nobody may implement the bounds")]

#[cfg(not(feature = "tonic"))]
pub(crate) mod tonic {
    use floodwall_core::Mechanism;

    #[diagnostic::on_unimplemented(
        message = "`for_grpc_client()` needs floodwall's feature `tonic`",
        label = "add it to floodwall's `features` in Cargo.toml"
    )]
    pub trait Feature {
        type Layer;
    }

    #[doc(hidden)]
    pub trait ForGrpcClient: Mechanism {
        fn for_grpc_client(&self) -> <Self as Feature>::Layer
        where
            Self: Feature,
        {
            unreachable!("nothing implements `Feature`")
        }
    }

    impl<M: Mechanism> ForGrpcClient for M {}
}

#[cfg(not(feature = "reqwest"))]
pub(crate) mod reqwest {
    use floodwall_core::Mechanism;

    #[diagnostic::on_unimplemented(
        message = "`for_reqwest()` needs floodwall's feature `reqwest`",
        label = "add it to floodwall's `features` in Cargo.toml"
    )]
    pub trait Feature {
        type Layer;
    }

    #[doc(hidden)]
    pub trait ForReqwest: Mechanism {
        fn for_reqwest(&self) -> <Self as Feature>::Layer
        where
            Self: Feature,
        {
            unreachable!("nothing implements `Feature`")
        }
    }

    impl<M: Mechanism> ForReqwest for M {}
}
