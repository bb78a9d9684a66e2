//! `#[derive(Key)]`. Use it through the `brimful` crate.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Data, DeriveInput, Fields, Generics, parse_macro_input, parse_quote};

/// Makes a struct or an enum a key. It orders as a derived `Ord` would: by its variant, and then by its fields in turn.
#[proc_macro_derive(Key)]
pub fn derive_key(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input)).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The arm that writes a struct or a variant at `path`, after its `tag`, and the expression that reads it.
fn arm(path: &TokenStream, fields: &Fields, tag: &TokenStream) -> (TokenStream, TokenStream) {
    let members = Vec::from_iter(fields.members());
    let names = Vec::from_iter((0..members.len()).map(|number| format_ident!("field_{number}")));
    let write = quote! {
        #path { #(#members: ref #names),* } => {
            #tag
            #(::brimful::Key::write_key(#names, out, false);)*
        }
    };
    (write, quote!(#path { #(#members: ::brimful::ReadKey::read_key(bytes, false)?),* }))
}

fn bounded(generics: &Generics, bound: &TokenStream) -> Generics {
    let mut generics = generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(#bound));
    }
    generics
}

fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (writes, read) = match &input.data {
        Data::Struct(data) => {
            let (write, read) = arm(&quote!(Self), &data.fields, &quote!());
            (vec![write], quote!(::core::option::Option::Some(#read)))
        }
        Data::Enum(data) => {
            if let Some((_, value)) = data.variants.iter().find_map(|variant| variant.discriminant.as_ref()) {
                let message = "variants order as they are written, so they cannot have values of their own";
                return Err(syn::Error::new_spanned(value, message));
            }
            let numbers = Vec::from_iter(0..data.variants.len() as u64);
            let arms = data.variants.iter().zip(&numbers).map(|(variant, number)| {
                let name = &variant.ident;
                let tag = quote!(::brimful::Key::write_key(&::brimful::Compact(#number), out, false););
                arm(&quote!(Self::#name), &variant.fields, &tag)
            });
            let (writes, reads): (Vec<_>, Vec<_>) = arms.unzip();
            let read = quote! {
                match <::brimful::Compact as ::brimful::ReadKey>::read_key(bytes, false)?.0 {
                    #(#numbers => ::core::option::Option::Some(#reads),)*
                    _ => ::core::option::Option::None,
                }
            };
            (writes, read)
        }
        Data::Union(_) => return Err(syn::Error::new_spanned(&input.ident, "a union cannot be a key")),
    };
    let name = &input.ident;
    let (_, arguments, conditions) = input.generics.split_for_impl();
    let [written, readable] =
        [quote!(::brimful::Key), quote!(::brimful::ReadKey)].map(|it| bounded(&input.generics, &it));
    let (written, readable) = (written.split_for_impl().0, readable.split_for_impl().0);
    // A key that borrows can be sorted by, but not read back.
    let read = input.generics.lifetimes().next().is_none().then(|| {
        quote! {
            #[automatically_derived]
            impl #readable ::brimful::ReadKey for #name #arguments #conditions {
                #[allow(unused_variables)]
                fn read_key(bytes: &mut &[u8], _: bool) -> ::core::option::Option<Self> {
                    #read
                }
            }
        }
    });
    Ok(quote! {
        #[automatically_derived]
        impl #written ::brimful::Key for #name #arguments #conditions {
            #[allow(unused_variables)]
            fn write_key(&self, out: &mut ::std::vec::Vec<u8>, _: bool) {
                match *self { #(#writes)* }
            }
        }
        #read
    })
}
